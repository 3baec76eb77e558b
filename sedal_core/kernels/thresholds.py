"""Tune one threshold for each class, to the best micro F (notebook 08)."""

import torch
from torch import Tensor


def best_thresholds(scores: Tensor, targets: Tensor, candidates: Tensor) -> Tensor:
    """For each class, the candidate that a score must exceed, so that micro F is highest.

    F is a ratio of sums over classes. Given a value to beat, each class can be chosen alone, and
    repeating that with the F reached ends at the optimum (Dinkelbach's method).

    Args:
        scores: ``(..., C)``.
        targets: ``(..., C)`` bool.
        candidates: ``(K,)``. Of equally good ones, the earliest is taken.

    Returns:
        ``(C,)``.
    """
    scores, targets = scores.flatten(0, -2), targets.flatten(0, -2)
    detections = torch.stack([(scores > level).sum(dim=0) for level in candidates]).cpu().double()
    hits = (
        torch.stack([((scores > level) & targets).sum(dim=0) for level in candidates])
        .cpu()
        .double()
    )
    references, reached = int(targets.sum()), 0.0
    while True:
        choice = (2 * hits - reached * detections).argmax(dim=0, keepdim=True)
        total = float(detections.gather(0, choice).sum()) + references
        score = 2 * float(hits.gather(0, choice).sum()) / max(total, 1)
        if score <= reached:
            return candidates[choice[0].to(candidates.device)]
        reached = score
