"""Decode any common audio file to mono float32, a piece at a time.

FFmpeg (through PyAV) decodes every format. libsndfile lacks M4A and cuts some MP3 files short.
"""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

import numpy as np

from sedal_core.errors import InputError

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

Channel = Literal["first", "mean"]

# Playlists are left out: they would make FFmpeg open other files and addresses.
_CONTAINERS = "wav,w64,flac,aiff,ogg,mp3,mov,aac,matroska,caf,au,wv"
_PIECE = 2**16  # samples
_PRE_ROLL = 0.5  # seconds that a lossy decoder is given to settle after a seek
_SLACK = 0.25  # seconds of padding that a lossy format may count in its length


@contextmanager
def _opened(path: Path) -> Iterator["InputContainer"]:
    import av

    if not path.is_file():
        raise InputError(f"The recording {path} does not exist.")
    # Left alone, FFmpeg searches seconds of every WAV file for a hidden surround-sound stream.
    options = {"format_whitelist": _CONTAINERS, "max_probe_packets": "1", "analyzeduration": "1"}
    try:
        with av.open(str(path.resolve()), options=options, metadata_errors="ignore") as container:
            if not container.streams.audio or not container.streams.audio[0].rate:
                raise InputError(f"{path} cannot be read as audio: it has no sound track.")
            yield container
    except av.FFmpegError as error:
        cause = error.strerror
        if isinstance(error, av.InvalidDataError | av.EOFError):
            cause = (
                "it is truncated, damaged, or no audio" if path.stat().st_size else "it is empty"
            )
        raise InputError(f"{path} cannot be read as audio: {cause}.") from error


def _check_size(path: Path) -> None:
    """FFmpeg takes a WAV file's length from its size, and so would never see that it was cut."""
    with path.open("rb") as file:
        kind, short, long = struct.unpack("<4sI12xQ", file.read(28).ljust(28))
    # A recorder that is still writing, or a pipe, leaves 0 or a huge number in place of the size.
    promised = {b"RIFF": short * (short < 0x7FFF0000), b"RF64": long * (long < 2**48)}.get(kind, 0)
    if promised > (size := path.stat().st_size):
        raise _cut_short(path, f"{size:,} bytes of {promised + 8:,}")


def _check_length(path: Path, container: "InputContainer", seconds: float) -> None:
    stream, kind = container.streams.audio[0], container.format.name.partition(",")[0]
    # Other formats only estimate their length. So does an MP3 with no header to give its delay.
    is_exact = kind in ("flac", "aiff", "mov") or (kind == "mp3" and stream.start_time)
    promised = float((stream.duration or 0) * (stream.time_base or 0))
    if is_exact and promised > seconds + _SLACK:
        raise _cut_short(path, f"{seconds:.1f} s of {promised:.1f} s")


def _cut_short(path: Path, amount: str) -> InputError:
    return InputError(
        f"{path} is truncated: it holds {amount}. Copy it again, or save what is left as a new file."
    )


def probe(path: Path) -> tuple[int, float]:
    """The sample rate, and the duration that the header claims. Only decoding gives the true one."""
    with _opened(path) as container:
        return container.streams.audio[0].rate, (container.duration or 0) / 1e6


def _frames(container: "InputContainer") -> Iterator["AudioFrame"]:
    import av

    # An MP3 may have tags between its frames, where two files were joined, or after the last.
    passed = [av.InvalidDataError] * (container.format.name == "mp3")
    for packet in container.demux(container.streams.audio[0]):
        with suppress(*passed):
            yield from cast("list[AudioFrame]", packet.decode())


def _decode(container: "InputContainer", channel: Channel, start: float) -> Iterator[np.ndarray]:
    """Mono pieces at the file's own rate, from ``start`` seconds on."""
    import av

    stream = container.streams.audio[0]
    skip = round(start * stream.rate)
    origin, seeking = stream.start_time or 0, start > 2 * _PRE_ROLL
    if seeking and stream.time_base:
        container.seek(origin + int((start - _PRE_ROLL) / stream.time_base), stream=stream)
    converter = av.AudioResampler(format="flt", rate=stream.rate, frame_size=_PIECE)

    def converted() -> Iterator[av.AudioFrame]:
        nonlocal skip, seeking
        for frame in _frames(container):
            if seeking and frame.pts is not None and stream.time_base:
                skip -= round((frame.pts - origin) * stream.time_base * stream.rate)
                seeking = False
            yield from converter.resample(frame)
        yield from converter.resample(None)

    for frame in converted():
        samples = frame.to_ndarray().reshape(frame.samples, -1)[max(skip, 0) :]
        skip -= frame.samples
        yield samples[:, 0] if channel == "first" else samples.mean(axis=1)


def stream_audio(
    path: Path, sample_rate: int, *, channel: Channel = "first", start: float = 0.0
) -> Iterator[np.ndarray]:
    """Consecutive mono pieces of a recording of any length, resampled to ``sample_rate``."""
    import soxr

    with _opened(path) as container:
        rate, samples = container.streams.audio[0].rate, 0
        resampler = soxr.ResampleStream(rate, sample_rate, 1)
        for piece in _decode(container, channel, start):
            if not np.isfinite(piece).all():
                raise InputError(f"{path} cannot be read as audio: it holds NaN or infinity.")
            samples += len(piece)
            yield resampler.resample_chunk(np.ascontiguousarray(piece, np.float32))
        if not start:
            _check_size(path)
            _check_length(path, container, samples / rate)
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def read_audio(
    path: Path,
    sample_rate: int,
    *,
    channel: Channel = "first",
    start: float = 0.0,
    stop: float | None = None,
) -> np.ndarray:
    """``(samples,)`` float32 from ``start`` to ``stop`` seconds, or to the end."""
    tape = Tape(stream_audio(path, sample_rate, channel=channel, start=start))
    return tape.read(0, None if stop is None else round((stop - start) * sample_rate))


class Tape:
    """Slices of a stream of pieces. Slices may overlap, but their starts must not go back."""

    def __init__(self, pieces: Iterable[np.ndarray]) -> None:
        self._pieces = iter(pieces)
        self._held = np.zeros(0, np.float32)
        self.length = 0  # samples seen so far

    def read(self, start: int, stop: int | None) -> np.ndarray:
        """Samples ``[start, stop)``, or fewer where the stream ends first."""
        first, parts = self.length - len(self._held), [self._held]
        while (stop is None or self.length < stop) and (
            piece := next(self._pieces, None)
        ) is not None:
            parts.append(piece)
            self.length += len(piece)
        self._held = (np.concatenate(parts) if len(parts) > 1 else self._held)[start - first :]
        return self._held if stop is None else self._held[: stop - start]
