import math

import pytest
import torch

from sedal_core.kernels.metrics import events_to_roll, roll_to_events, segment_counts


def test_counts_by_hand(device):
    # A hit, a substitution, a deletion, and a hit with an insertion.
    reference = torch.tensor([[1, 0], [1, 0], [0, 1], [0, 1]], device=device).bool()
    estimate = torch.tensor([[1, 0], [0, 1], [0, 0], [1, 1]], device=device).bool()
    counts = segment_counts(reference, estimate)
    assert [count.tolist() for count in counts] == [[1, 1], [1, 1], [1, 1], 1]
    assert (counts.error_rate, counts.f_score) == (0.75, 0.5)


def test_no_detections_and_no_reference(device):
    some = torch.ones(3, 2, dtype=torch.bool, device=device)
    assert (segment_counts(some, ~some).error_rate, segment_counts(some, ~some).f_score) == (1, 0)
    assert math.isnan(segment_counts(~some, some).error_rate)


def test_overlapping_events_merge(device):
    roll = events_to_roll(torch.tensor([[1, 0, 2], [1, 1, 3], [0, 3, 4]], device=device), 4, 2)
    assert roll.int().tolist() == [[0, 1], [0, 1], [0, 1], [1, 0]]
    assert roll_to_events(roll).tolist() == [[0, 3, 4], [1, 0, 3]]


@pytest.mark.parametrize("seed", range(5))
def test_a_roll_survives_the_round_trip(device, seed):
    roll = (torch.rand(50, 3, generator=torch.Generator().manual_seed(seed)) < seed / 4).to(device)
    assert torch.equal(events_to_roll(roll_to_events(roll), 50, 3), roll)
