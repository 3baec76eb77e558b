"""Take away what a stretch of a recording has in common, so that what happens in it stands out."""

from collections.abc import Iterator

import torch
from torch import Tensor

_MOST_FOR_MEDIAN = 60  # rows; more change it little


def without_background(
    rows: Tensor, size: int, usual: Tensor, share: float = 1.0
) -> Iterator[Tensor]:
    """Consecutive stretches of about ``size`` rows, each less a share of its own median.

    Args:
        rows: ``(T, D)`` frames or segments of one recording.
        usual: ``(D,)``, which also sets the result's device and type. It stands for the background
            of a recording under a third of ``size``, whose median might be the event itself.
    """
    for stretch in rows.tensor_split(max(1, round(len(rows) / size))):
        stretch = stretch.to(usual)
        sample = stretch[:: -(-len(stretch) // _MOST_FOR_MEDIAN)]
        yield torch.sub(
            stretch, sample.median(dim=0).values if 3 * len(rows) >= size else usual, alpha=share
        )
