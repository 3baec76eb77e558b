import numpy as np
import pytest
import torch
from scipy.spatial.distance import cosine

from sedal_core import change_likelihood
from sedal_core.kernels.change import cut_to_mean_length, peak_heights, pick_cuts


def test_a_right_angle_by_hand(device):
    frames = torch.tensor([[1.0, 0]] * 3 + [[0, 1]] * 3, device=device)
    slant = 1 - 0.5**0.5
    assert change_likelihood(frames, 2).tolist() == pytest.approx(
        [0, 0, slant, 1, slant, 0], abs=1e-6
    )


@pytest.mark.parametrize("window", [1, 5, 24])
def test_equals_scipy(device, window):
    frames = np.random.default_rng(window).normal(0.5, 1, (2, 70, 6)).astype(np.float32)
    expected = np.zeros((2, 70))
    for b in range(2):
        for t in range(window, 70 - window + 1):
            expected[b, t] = cosine(
                frames[b, t - window : t].mean(0), frames[b, t : t + window].mean(0)
            )
    found = change_likelihood(torch.from_numpy(frames).to(device), window)
    np.testing.assert_allclose(found.cpu(), expected, atol=1e-5)


@pytest.mark.parametrize(
    "frames", [torch.zeros(99, 4), torch.ones(99, 4), torch.rand(47, 4), torch.ones(0, 4)]
)
def test_constant_or_short_input_has_no_change(device, frames):
    assert change_likelihood(frames.to(device)).tolist() == [0] * len(frames)


def test_peaks_by_hand(device):
    curve = torch.tensor([9.0, 1, 3, 3, 1, 2, 1, 9], device=device)
    assert peak_heights(curve).tolist() == [0, 0, 3, 0, 0, 2, 0, 0]


def cuts_at(peaks, lengths, device, **limits):
    mask = torch.zeros(sum(lengths), dtype=torch.bool)
    mask[list(peaks)] = True
    cuts = pick_cuts(mask.to(device), torch.tensor(lengths, device=device), **limits)
    return cuts.nonzero().flatten().tolist()


def test_cuts_by_hand(device):
    # 2 and 8 follow a cut too soon, 18 is forced, 28 would leave too little, and 30 starts a recording.
    assert cuts_at([2, 6, 8, 22, 28], [30, 3], device, shortest=4, longest=12) == [0, 6, 18, 22, 30]


@pytest.mark.parametrize("seed", range(20))
def test_cuts_equal_a_plain_walk(device, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 300, 4).tolist()
    peaks = np.flatnonzero(rng.random(sum(lengths)) < rng.choice([0, 0.05, 0.3, 1])).tolist()
    expected, cut = [], 0
    for end in np.cumsum(lengths):
        while cut < end:
            expected.append(cut)
            allowed = [p for p in peaks if cut + 5 <= p <= min(cut + 14, end - 5)]
            cut = allowed[0] if allowed else end if end - cut <= 14 else min(cut + 14, end - 5)
    assert cuts_at(peaks, lengths, device, shortest=5, longest=14) == expected


@pytest.mark.parametrize("scale", [1e-4, 1.0])
def test_the_threshold_adapts_to_the_scale_of_the_curve(device, scale):
    curve = scale * torch.rand(6000, generator=torch.Generator().manual_seed(0))
    lengths = torch.tensor([3000, 3000], device=device)
    cuts, threshold = cut_to_mean_length(
        curve.to(device), lengths, mean=18, shortest=10, longest=40
    )
    assert 6000 / cuts.sum().item() == pytest.approx(18, rel=0.05)
    assert 0 < threshold < scale
