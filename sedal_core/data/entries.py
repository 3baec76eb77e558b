"""The file that holds one recording's frames: ``(T, D)`` float16, and then a trailer."""

import struct
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from sedal_core.data.files import written_whole

_TRAILER = struct.Struct("<dII")  # seconds of audio, D, and a CRC-32 of the frames and of those two


def _trailer(duration: float, width: int, checksum: int) -> bytes:
    return _TRAILER.pack(duration, width, zlib.crc32(_TRAILER.pack(duration, width, 0), checksum))


def write_entry(entry: Path, blocks: Iterable[tuple[Tensor, float]]) -> None:
    """Store float16 blocks, each given with the seconds heard so far. All appear, or none."""
    with written_whole(entry) as scratch, scratch.open("wb") as file:
        checksum, width, duration = 0, 0, 0.0
        for block, duration in blocks:  # noqa: B007 (the last one goes in the trailer)
            data = block.numpy().tobytes()
            checksum, width = zlib.crc32(data, checksum), block.shape[1]
            file.write(data)
        file.write(_trailer(duration, width, checksum))


def read_entry(entry: Path) -> tuple[Tensor, float] | None:
    """The frames, mapped, and the duration. None if the entry is absent or damaged."""
    size = entry.stat().st_size if entry.exists() else 0
    if size <= _TRAILER.size:
        return None
    # Unlike numpy's memmap, this keeps no file open, so thousands of recordings can be mapped.
    raw = torch.from_file(str(entry), shared=False, size=size, dtype=torch.uint8)
    body, trailer = raw[: -_TRAILER.size], raw[-_TRAILER.size :].numpy().tobytes()
    duration, width, _ = _TRAILER.unpack(trailer)
    if not width or trailer != _trailer(duration, width, zlib.crc32(body.numpy().data)):
        return None
    return body.view(torch.float16).view(-1, width), duration


@dataclass(frozen=True)
class StoredFrames:
    """An entry that was found whole, read a slice at a time.

    Nothing stays mapped: a process has room for about 65,000 maps, and what they touch counts as
    its memory.
    """

    entry: Path
    length: int
    width: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: slice) -> Tensor:
        start, stop, step = index.indices(self.length)
        frames = torch.empty(max(0, stop - start), self.width, dtype=torch.float16)
        with self.entry.open("rb") as file:
            file.seek(2 * self.width * start)
            if file.readinto(frames.numpy().data) != frames.nbytes:
                raise OSError(f"{self.entry} was cut short: open the project again")
        return frames[::step].contiguous()
