import pytest
import torch
import torch.nn.functional as F

from sedal_core import GatedCNN
from sedal_core.kernels.winograd import convolve, transformed


def test_a_box_filter_counts_the_neighbours():
    counts = convolve(
        torch.ones(6, 1, 1), transformed(torch.ones(1, 1, 5, 5)), torch.tensor([10.0])
    )
    assert counts.flatten().tolist() == pytest.approx([13, 14, 15, 15, 14, 13], abs=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (7, 10), (900, 64)])
def test_it_equals_conv2d(shape):
    torch.manual_seed(shape[0])
    image, weight, bias = torch.randn(*shape, 3), torch.randn(8, 3, 5, 5) / 9, torch.randn(8)
    expected = F.conv2d(image.permute(2, 0, 1), weight, bias, padding=2).permute(1, 2, 0)
    found = convolve(image, transformed(weight), bias, gated=True)
    torch.testing.assert_close(found, F.glu(expected), atol=1e-4, rtol=0)


@torch.no_grad()
def test_the_frozen_gated_cnn_is_within_1e_4_of_the_plain_one():
    torch.manual_seed(0)
    network, mel = GatedCNN(), 20 * torch.randn(2, 31, 128) - 40
    for _ in range(30):  # so that its batch norms have statistics to fold in
        network(mel[:1, :8])
    expected = network.eval()(mel)
    assert (network.frozen()(mel) - expected).norm() < 1e-4 * expected.norm()
