"""In a pool too large to score in every round: which segments the detector should look at."""

import torch
from torch import Tensor

from sedal_core.kernels.sampling import SegmentPool

MOST_FRAMES = 1_000_000
"""A pool of up to so many frames, 28 h at the usual step, is scored whole."""

_LIKELY, _NEW, _RANDOM = 400, 150, 50  # segments


def shortlist(pool: SegmentPool, generator: torch.Generator) -> Tensor:
    """``(N,)`` bool: those most like each class's examples, those that stand out, and a few more.

    Each comes with the segments on either side, into which its event may run.
    """
    chosen, likeness = torch.zeros_like(pool.available), pool.likeness()
    for column in likeness.T:
        chosen[pool.lowest(-column, max(10, _LIKELY // likeness.shape[1]))] = True
    chosen[pool.weighted_farthest(pool.norms.square(), _NEW)] = True
    chosen[torch.randint(len(chosen), (_RANDOM,), generator=generator)] = True
    return (chosen | chosen.roll(1) | chosen.roll(-1)).cpu()
