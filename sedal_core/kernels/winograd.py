"""5 x 5 convolutions by Winograd's minimal filtering (Lavin and Gray, 2016), for float32 on a CPU.

A 4 x 4 tile of outputs takes 64 products for each pair of channels, where a direct sum takes 400.
The price is rounding errors of about 1e-5.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity
_HELD = 2**19  # numbers transformed at once, so that they stay in the processor's cache


@cache
def _transforms() -> tuple[Tensor, Tensor, Tensor]:
    """For outputs, filters and inputs. A polynomial product, transposed, is a correlation."""

    def values(terms: int) -> Tensor:
        finite = torch.tensor(_POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
        return torch.cat([finite, torch.eye(terms)[-1:]])

    return values(4).T.float(), values(5), torch.linalg.inv(values(8)).T.float()


def _both_ways(matrix: Tensor, tiles: Tensor) -> Tensor:
    """``(M, K), (K, K, ...) -> (M * M, N)``: the matrix applied down and across each tile."""
    size, taps = matrix.shape
    down = (matrix @ tiles.reshape(taps, -1)).view(size, taps, -1)
    return torch.bmm(matrix.expand(size, -1, -1), down).view(size * size, -1)


def transformed(weight: Tensor) -> Tensor:
    """``(out, in, 5, 5) -> (64, in, out)``, as ``convolve`` wants it."""
    taps = weight.double().permute(2, 3, 1, 0)
    return _both_ways(_transforms()[1], taps).view(64, *taps.shape[2:]).float()


def convolve(image: Tensor, filters: Tensor, bias: Tensor, *, gated: bool = False) -> Tensor:
    """``(H, W, in) -> (H, W, out)``, as ``conv2d`` with padding 2, and then ``glu`` if ``gated``."""
    outputs, _, inputs = _transforms()
    (height, width, channels), wide = image.shape, filters.shape[2]
    padded = F.pad(image, (0, 0, 2, 2 + -width % 4, 2, 2 + -height % 4))
    tiles = padded.unfold(0, 8, 4).unfold(1, 8, 4).permute(3, 4, 0, 1, 2)
    rows, columns = tiles.shape[2:4]
    result = image.new_empty(rows, 4, columns, 4, wide // (1 + gated))
    step = max(1, _HELD // (64 * columns * wide))
    for some, out in zip(tiles.split(step, dim=2), result.split(step), strict=True):
        products = torch.bmm(_both_ways(inputs, some).view(64, -1, channels), filters)
        sums = _both_ways(outputs, products).view(4, 4, -1, columns, wide).add_(bias)
        out.permute(1, 3, 0, 2, 4).copy_(F.glu(sums) if gated else sums)
    return result.view(4 * rows, 4 * columns, -1)[:height, :width]
