"""Choose where, and in what precision, to compute."""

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


def encoder_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
