"""Samplers: plain functions ``(query, count) -> (count,)`` long indices of available segments."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from sedal_core.kernels.sampling import SegmentPool
from sedal_core.learning.scores import Scores

_CURIOSITY = 0.3  # how much standing out counts beside doubt, on average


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


def _relative(values: Tensor, pool: SegmentPool) -> Tensor:
    return values / values[pool.available].mean().nan_to_num().clamp(min=1e-12)


def outliers_first(query: Query, count: int) -> Tensor:
    """Segments that stand far out of their background, each in a new way. It needs no model."""
    return query.pool.weighted_farthest(query.pool.norms.square(), count)


def doubtful_and_new(query: Query, count: int) -> Tensor:
    """Segments that the model doubts, or that stand out, and that are unlike any labelled one."""
    pool = query.pool
    if query.is_first or not pool.propagated().any():  # a model with no example has no doubt
        return outliers_first(query, count)
    chance = query.scores().probability
    doubt = _relative((chance * (1 - chance)).sum(dim=1), pool)
    return pool.weighted_farthest(doubt + _CURIOSITY * _relative(pool.norms.square(), pool), count)
