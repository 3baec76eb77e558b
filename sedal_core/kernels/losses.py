"""Losses for partly labelled recordings (Zhao, section III-C; notebook 01).

Each is a sum, and 0 for no segments. ``segments`` is as in ``pooling``. Frames outside every
segment get no gradient. ``known`` is ``(S, C)``, and 0 where a label says nothing of a class.
"""

import torch.nn.functional as F
from torch import Tensor

from sedal_core.kernels.pooling import attention_logits, segment_frames


def _cross_entropy(logits: Tensor, targets: Tensor, known: Tensor | None) -> Tensor:
    weight = None if known is None else known.to(logits)
    return F.binary_cross_entropy_with_logits(logits, targets.to(logits), weight, reduction="sum")


def partial_sequence_loss(
    logits: Tensor,
    weights: Tensor,
    segments: Tensor,
    labels: Tensor,
    *,
    known: Tensor | None = None,
) -> Tensor:
    """Eq. 3 and 4: the cross-entropy of attention-pooled outputs against weak labels.

    Args:
        logits: ``(B, T, C)``.
        weights: ``(B, T, C)`` positive attention weights.
        segments: ``(S, 3)`` long rows of (recording, start, stop), in frames.
        labels: ``(S, C)``, 1 where the class occurs somewhere in the segment.
    """
    return _cross_entropy(attention_logits(logits, weights, segments), labels, known)


def strong_label_loss(
    logits: Tensor, targets: Tensor, segments: Tensor, *, known: Tensor | None = None
) -> Tensor:
    """Frame-wise cross-entropy of ``(B, T, C)`` logits and targets, inside the segments only."""
    owner, index = segment_frames(segments)
    return _cross_entropy(logits[index], targets[index], None if known is None else known[owner])


def curriculum_gate(in_scene: Tensor, alpha: float) -> Tensor:
    """Tonami's Eq. 3: ``alpha`` where ``in_scene`` is 1, and ``1 - alpha`` where it is 0."""
    return alpha * in_scene + (1 - alpha) * (1 - in_scene)


def curriculum_loss(
    logits: Tensor, targets: Tensor, in_scene: Tensor, alpha: float = 0.25
) -> Tensor:
    """Tonami's frame-wise cross-entropy, with each class weighted by whether it belongs to the scene.

    Args:
        logits, targets: ``(B, T, C)``.
        in_scene: ``(B, C)`` bool, does the class occur anywhere in the clip's scene.
        alpha: in [0, 1], the weight of such classes. The others get ``1 - alpha``.
    """
    return _cross_entropy(logits, targets, curriculum_gate(in_scene[:, None].to(logits), alpha))
