"""Embed each recording once, and map its frames from disk afterwards.

An entry is named by the audio's content and the encoder's settings. It holds ``(T, D)`` float16
frames and then a trailer. It appears whole or not at all, and a damaged one is computed again.
"""

import itertools
import math
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from tqdm.auto import tqdm

from sedal_core.data.audio import Channel, Tape, stream_audio
from sedal_core.data.files import cache_home, digest, file_digest, written_whole
from sedal_core.encoder import Encoder
from sedal_core.errors import InputError
from sedal_core.workers import scheduler, spread

_SHARE = 2**25  # bytes of audio that a worker is given at a time
_LEAST_SHARES = 16  # fewer would not repay the seconds that a worker takes to start
_TRAILER = struct.Struct("<dII")  # seconds of audio, D, and a CRC-32 of the frames and of those two


@dataclass(frozen=True, eq=False)
class Embedded:
    """One recording as the learner sees it: frames, and no labels."""

    name: str
    frames: Tensor
    """``(T, D)``, on the CPU."""
    frame_step: float
    duration: float
    cut_apart: Callable[[Sequence[int]], Tensor] | None = field(default=None, repr=False)
    """Given the first frame of each segment, frames that were embedded one segment at a time."""
    scene: str = ""
    """Its acoustic scene, if that is known without listening."""


def _embed_blocks(tape: Tape, encoder: Encoder, first: int, last: float) -> Iterator[Tensor]:
    """Frames ``[first, last)``, or to the end of the tape, hearing nothing outside them."""
    hop = encoder.frame_step * encoder.sample_rate
    size, margin = (round(s / encoder.frame_step) for s in (encoder.block, encoder.margin))
    done, kept = first, first
    while done < last:
        start = max(first, done - margin)
        # One frame of look-ahead tells whether this block is the last.
        held = tape.read(round(kept * hop), round(min(last, start + size + 1) * hop))
        end = int(min(last, math.ceil(tape.length / hop - 1e-6)))
        if end <= done:
            return
        is_last = end <= start + size
        stop = min(end, start + size)
        start = max(kept, stop - size)  # a short last block reaches back, to hear as much as any
        waveform = held[
            round(start * hop) - round(kept * hop) : round(stop * hop) - round(kept * hop)
        ]
        frames = encoder(torch.from_numpy(waveform)[None])[0]
        if len(frames) < stop - start:
            raise InputError(
                f"The encoder gave {len(frames)} frames where {stop - start} were due."
            )
        upto = stop if is_last else stop - margin
        yield frames[done - start : upto - start]
        done, kept = upto, start


class EmbeddingCache:
    """Embeds recordings of any length in bounded memory, and keeps the result in ``folder``."""

    def __init__(
        self, encoder: Encoder, folder: Path | None = None, *, channel: Channel = "first"
    ) -> None:
        self.encoder, self.channel = encoder, channel
        self.folder = cache_home() / "embeddings" if folder is None else Path(folder).absolute()

    def entry(self, content: str, starts: Sequence[int] = (0,)) -> Path:
        """Where the frames of the audio with this content digest are, or will be, stored."""
        encoder = self.encoder
        settings = (
            encoder.key,
            encoder.sample_rate,
            encoder.frame_step,
            encoder.block,
            encoder.margin,
        )
        return self.folder / f"{digest(content, settings, self.channel, list(starts))}.frames"

    def embed(self, path: Path, name: str | None = None, content: str | None = None) -> Embedded:
        """One recording. ``content`` is its ``file_digest``, for callers that already know it."""
        frames_of = partial(self._frames, path, content or _content(path))
        frames, duration = frames_of((0,))
        step = self.encoder.frame_step
        return Embedded(
            name or path.name, frames, step, duration, lambda starts: frames_of(starts)[0]
        )

    def embed_all(
        self,
        root: Path,
        names: Sequence[str],
        contents: Sequence[str] | None = None,
        *,
        progress: bool = False,
    ) -> list[Embedded]:
        """The recordings with these names under ``root``, and with these digests if known."""
        contents = contents or [_content(root / name) for name in names]
        files = list(zip(names, contents, strict=True))
        new = [root / name for name, content in files if not self.entry(content).exists()]
        self.fill(new, progress=progress)
        with tqdm(files, "Embedding", unit="file", disable=not (progress and new)) as bar:
            return [self.embed(root / name, name, content) for name, content in bar]

    def fill(self, paths: Sequence[Path], *, progress: bool = False) -> None:
        """Have workers embed these files, if that is worth starting them. Bad ones are passed over."""
        shares: list[list[Path]] = []
        room = 0
        for path in filter(Path.is_file, paths):
            if room <= 0:
                shares, room = [*shares, []], _SHARE
            shares[-1].append(path.absolute())
            room -= path.stat().st_size
        if scheduler() or len(shares) >= _LEAST_SHARES:
            spread(self._fill, shares, "Embedding on workers", most=4, progress=progress)

    def _fill(self, paths: Sequence[Path]) -> None:
        for path in paths:
            with suppress(InputError):  # the caller meets it again, and says so
                before, content = path.stat().st_mtime_ns, _content(path)
                self.embed(path, content=content)
                if path.stat().st_mtime_ns != before:  # the frames are of other content
                    self.entry(content).unlink()

    def _frames(self, path: Path, content: str, starts: Sequence[int]) -> tuple[Tensor, float]:
        entry = self.entry(content, starts)
        if (stored := _read(entry)) is None:
            self._write(path, entry, starts)
            if (stored := _read(entry)) is None:
                raise OSError(f"{entry} does not read back as it was written")
        return stored

    def _write(self, path: Path, entry: Path, starts: Sequence[int]) -> None:
        tape = Tape(stream_audio(path, self.encoder.sample_rate, channel=self.channel))
        with written_whole(entry) as scratch, scratch.open("wb") as file:
            checksum = width = 0
            for first, last in itertools.zip_longest(starts, starts[1:], fillvalue=math.inf):
                for block in _embed_blocks(tape, self.encoder, int(first), last):
                    block = block.to("cpu", torch.float16)
                    if not block.isfinite().all():
                        raise InputError(
                            f"The embeddings of {path} are NaN or too large for float16."
                        )
                    data = block.numpy().tobytes()
                    checksum, width = zlib.crc32(data, checksum), block.shape[1]
                    file.write(data)
            if not width:
                raise InputError(f"{path} cannot be read as audio: it holds no samples.")
            file.write(_trailer(tape.length / self.encoder.sample_rate, width, checksum))


def _content(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"The recording {path} does not exist.")
    return file_digest(path)


def _trailer(duration: float, width: int, checksum: int) -> bytes:
    return _TRAILER.pack(duration, width, zlib.crc32(_TRAILER.pack(duration, width, 0), checksum))


def _read(entry: Path) -> tuple[Tensor, float] | None:
    """The frames and duration in an entry, or None if it is absent or damaged."""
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
