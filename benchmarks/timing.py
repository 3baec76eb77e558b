"""Time two ways of doing the same work, side by side."""

import statistics
import time
from collections.abc import Callable

import torch

from sedal_core.kernels.device import pick_device

DEVICE = pick_device()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if DEVICE.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - start


def race(title: str, ours: Callable, name: str, peer: Callable, repeats: int = 7) -> float:
    """The two take turns, so that a busy moment of the machine slows both."""
    times = [(seconds(ours), seconds(peer)) for _ in range(repeats + 1)][1:]
    mine, theirs = map(statistics.median, zip(*times, strict=True))
    print(
        f"| {title} | {1e3 * mine:.1f} ms | {name} | {1e3 * theirs:.1f} ms | {theirs / mine:.1f}x |"
    )
    return mine
