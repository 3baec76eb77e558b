import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from sedal_core import SegmentPool
from sedal_core.kernels import sampling


def on_a_circle(degrees, device):
    angles = torch.tensor(degrees, dtype=torch.float32, device=device).deg2rad()
    return SegmentPool(torch.stack([angles.cos(), angles.sin()], dim=1))


def test_mismatch_first_by_hand(device):
    pool = on_a_circle([0, 10, 30, 35, 100, 170], device)
    pool.annotate(torch.tensor([0]), torch.tensor([[True]]))
    predicted = torch.tensor([[1], [0], [0], [0], [1], [1]]).bool()
    # The mismatches at 35, 10 and 30 degrees come before the far but agreeing 170 and 100.
    assert pool.mismatch_first(predicted, 9).tolist() == [3, 1, 2, 5, 4]
    assert pool.farthest_first(2).tolist() == [5, 4]


def test_jaccard_and_uncertainty_by_hand(device):
    a = torch.tensor([[0, 0, 0], [1, 1, 0], [1, 0, 0]], device=device).bool()
    b = torch.tensor([[0, 0, 0], [0, 1, 1], [0, 0, 0]], device=device).bool()
    assert sampling.jaccard(a, b).tolist() == pytest.approx([1, 1 / 3, 0])
    outputs = torch.tensor([[0.3, 0.3], [0.99, 0.45], [0.0, 0.6]], device=device)
    assert on_a_circle([0, 1, 2], device).least_certain(outputs, 3).tolist() == [1, 2, 0]


def brute_force(points, annotated, labels, predicted, count):
    """Eq. 1 and 2 as printed."""
    distance = cdist(points, points, "cosine")
    propagated = labels[distance[:, annotated].argmin(axis=1)]
    sets = [
        (set(np.flatnonzero(a)), set(np.flatnonzero(b)))
        for a, b in zip(predicted, propagated, strict=True)
    ]
    jaccard = [len(a & b) / len(a | b) if a | b else 1 for a, b in sets]
    selected = list(annotated)
    for _ in range(count):
        left = sorted(set(range(len(points))) - set(selected))
        lowest = min(jaccard[x] for x in left)
        selected.append(
            max(
                (x for x in left if jaccard[x] == lowest), key=lambda x: distance[x, selected].min()
            )
        )
    return selected[len(annotated) :]


@pytest.mark.parametrize("shortlist", [1, 1024])
@pytest.mark.parametrize("seed", range(8))
def test_equals_brute_force_over_rounds(device, monkeypatch, seed, shortlist):
    monkeypatch.setattr(sampling, "_SHORTLIST", shortlist)
    monkeypatch.setattr(sampling, "_BLOCK", 500)
    rng = np.random.default_rng(seed)
    # Clusters make a shortlist run out: one pick brings all of its cluster close.
    points = (
        rng.normal(size=(5, 8))[rng.integers(5, size=400)] + 0.3 * rng.normal(size=(400, 8))
    ).astype("f4")
    truth = rng.random((400, 3)) < [0, 0.01, 0.3][seed % 3]
    pool, annotated, picks = SegmentPool(torch.from_numpy(points).to(device)), [], [7, 11]
    for _ in range(3):
        annotated += picks
        pool.annotate(torch.tensor(picks), torch.from_numpy(truth[picks]))
        predicted = rng.random((400, 3)) < [0, 0.005, 0.3][seed % 3]
        picks = pool.mismatch_first(torch.from_numpy(predicted), 15).tolist()
        assert picks == brute_force(points, annotated, truth[annotated], predicted, 15)


def test_a_corrected_label_is_the_one_that_propagates(device):
    pool = on_a_circle([0, 10], device)
    for label in (True, False):
        pool.annotate(torch.tensor([0]), torch.tensor([[label]]))
    assert pool.propagated().tolist() == [[False], [False]]


@pytest.mark.parametrize("scores", [[0.0, torch.nan], [[0.0, 1.0], [1.0, 0.0]]])
def test_scores_that_cannot_be_ranked_are_refused(device, scores):
    with pytest.raises(ValueError, match="one score for each segment"):
        on_a_circle([0, 10], device).lowest(torch.tensor(scores), 1)
