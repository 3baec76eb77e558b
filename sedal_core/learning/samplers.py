"""Samplers: plain functions ``(query, count) -> (count,)`` long indices of available segments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from sedal_core.kernels.sampling import SegmentPool


class Scores(NamedTuple):
    """What the model makes of each segment. Both are ``(N, C)``."""

    predicted: Tensor
    """Bool: is the class detected anywhere in the segment."""
    probability: Tensor
    """The attention-pooled output of Eq. 3."""


@dataclass(frozen=True)
class Query:
    """All that a sampler may look at."""

    pool: SegmentPool
    generator: torch.Generator
    scores: Callable[[], Scores]
    """Call it to get the model's opinion. A sampler that never does is spared the training."""

    @property
    def is_first(self) -> bool:
        """Nothing is annotated yet, so there is no model to ask."""
        return not self.pool.annotated.any()


Sampler = Callable[[Query, int], Tensor]


def at_random(query: Query, count: int) -> Tensor:
    return query.pool.random(count, query.generator)


def farthest_first(query: Query, count: int) -> Tensor:
    return query.pool.farthest_first(count, query.generator)


def least_certain(query: Query, count: int) -> Tensor:
    if query.is_first:
        return farthest_first(query, count)
    return query.pool.least_certain(query.scores().probability, count)


def mismatch_first(query: Query, count: int) -> Tensor:
    if query.is_first:
        return farthest_first(query, count)
    return query.pool.mismatch_first(query.scores().predicted, count)
