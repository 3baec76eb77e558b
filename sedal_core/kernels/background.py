"""Take away what a stretch of a recording has in common, so that what happens in it stands out."""

from collections.abc import Iterator

import torch
from torch import Tensor

_MOST_FOR_MEDIAN = 60  # rows; more change it little


def stretches(total: int, size: int, start: int = 0, stop: int | None = None) -> Iterator[slice]:
    """``total`` rows in equal stretches of about ``size``: those that touch ``[start, stop)``."""
    count = max(1, round(total / size))
    least, longer = divmod(total, count)
    for number in range(start // (least + 1), count):
        first = number * least + min(number, longer)
        if stop is not None and first >= stop:
            return
        if (last := first + least + (number < longer)) > start:
            yield slice(first, last)


def background_of(stretch: Tensor, size: int, usual: Tensor) -> Tensor:
    """``(T, D) -> (D,)``: the median row of one of ``stretches``.

    ``usual`` is ``(D,)``, and sets the result's device and type. It stands for the background of a
    recording under a third of ``size``, whose median might be the event itself.
    """
    if 3 * len(stretch) < size:
        return usual
    return stretch[:: -(-len(stretch) // _MOST_FOR_MEDIAN)].to(usual).median(dim=0).values


def without_background(
    rows: Tensor, size: int, usual: Tensor, share: float = 1.0
) -> Iterator[Tensor]:
    """Each stretch of a recording's ``(T, D)`` frames or segments, less a share of its background."""
    for own in stretches(len(rows), size):
        yield torch.sub(rows[own].to(usual), background_of(rows[own], size, usual), alpha=share)
