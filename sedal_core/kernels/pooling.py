"""From frames to segments (notebook 01).

``segments`` is ``(S, 3)`` long, with rows of (recording, start, stop). They may overlap and come
in any order. Each holds at least one frame.
"""

import torch
from torch import Tensor


def segment_frames(segments: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """For every frame of every segment: its segment, and its index into a ``(B, T, ...)`` tensor."""
    recording, start, stop = segments.unbind(dim=1)
    lengths = stop - start
    owner = torch.repeat_interleave(lengths)
    time = torch.arange(len(owner), device=segments.device) + (stop - lengths.cumsum(0))[owner]
    return owner, (recording[owner], time)


def sum_by(owner: Tensor, values: Tensor, count: int) -> Tensor:
    """``(F,), (F, C) -> (count, C)``: the sum of the rows that each owner has."""
    return values.new_zeros(count, values.shape[1]).index_add(0, owner, values)


def segment_means(frames: Tensor, segments: Tensor) -> Tensor:
    """``(B, T, D), (S, 3) -> (S, D)``: the mean of each segment's frames."""
    owner, index = segment_frames(segments)
    return sum_by(owner, frames[index], len(segments)) / (segments[:, 2:] - segments[:, 1:2])


def attention_logits(logits: Tensor, weights: Tensor, segments: Tensor) -> Tensor:
    """Eq. 3, ``o = sum(w p) / sum(w)`` over each segment's frames, as the logit of ``o``.

    That logit is ``log sum(w p) - log sum(w (1 - p))``. Computed in logs, it keeps its gradient
    when the model is sure and wrong, where ``o`` itself would round to 0 or 1.

    Args:
        logits: ``(B, T, C)``, with ``p = sigmoid(logits)``.
        weights: ``(B, T, C)`` positive attention weights.
        segments: ``(S, 3)``.

    Returns:
        ``(S, C)``.
    """
    owner, index = segment_frames(segments)
    inside = logits[index]
    sides = torch.nn.functional.logsigmoid(torch.stack([inside, -inside], dim=1))
    terms = (sides + weights[index].log()[:, None]).flatten(1)
    top = terms.new_full((len(segments), terms.shape[1]), -torch.inf)
    top.scatter_reduce_(0, owner[:, None].expand_as(terms), terms.detach(), "amax")
    present, absent = (sum_by(owner, (terms - top[owner]).exp(), len(segments)).log() + top).chunk(
        2, 1
    )
    return present - absent
