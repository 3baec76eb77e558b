"""Choose where, and in what precision, to compute."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sedal_core.errors import InputError


def available_devices() -> list[torch.device]:
    """Every kind of device present, fastest first."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    return [torch.device(name) for name, found in present.items() if found]


def pick_device(device: torch.device | str | None = None) -> torch.device:
    """The device asked for, or else CUDA or MPS when present."""
    present = available_devices()
    if device is not None and str(device).partition(":")[0] not in map(str, present):
        raise InputError(
            f"There is no device {device} here: choose from {', '.join(map(str, present))}."
        )
    return present[0] if device is None else torch.device(device)


def describe_device() -> str:
    """The name of the hardware that ``pick_device`` gives."""
    if pick_device().type == "cuda":
        return torch.cuda.get_device_name()
    return f"{pick_device().type} ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"


def encoder_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """For loops of small operations, which gain little from more threads.

    Threads wait for each other at every operation, so they are up to a hundred times slower than
    one as soon as another program wants a core.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if wanted else threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
