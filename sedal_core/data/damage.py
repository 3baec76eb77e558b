"""Find the faults that FFmpeg passes over, which would cut a recording short or shift its times."""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, cast

from sedal_core.errors import InputError

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

_PADDING = 0.25  # seconds that a lossy format may count in its length
_MOST_LOST = 0.05  # seconds by which later times may come early: one frame of an MP3
# Seconds by which a format's clock may jump. Browsers stamp WebM by the wall clock.
_JITTER = {"flac": _MOST_LOST, "ogg": _MOST_LOST, "matroska": 0.25}
_TAG = re.compile(rb"ID3[\x02-\x04]\x00|^TAG|APETAGEX|LYRICSBEGIN")
_SOUND_AGAIN = 20  # frames in a row; junk may pass for one or two
_LONGEST_PAGE = 65_307  # bytes, in Ogg


class BadAudioError(InputError):
    """The fault lies in the file's content, so reading it again would not help."""


def _mend(path: Path, fault: str) -> BadAudioError:
    return BadAudioError(
        f"{path} is {fault}. Copy it again, or keep what is left: open it in an audio editor and"
        " save it as a new file."
    )


def _kind(container: "InputContainer") -> str:
    return container.format.name.partition(",")[0]


def _mp3_frames(path: Path, container: "InputContainer") -> Iterator["AudioFrame"]:
    """An MP3 has no clock, so what is lost is judged by its size."""
    import av

    stream = container.streams.audio[0]
    lost, where, run, is_joined = 0.0, 0.0, 0, False
    for packet in container.demux(stream):
        try:
            frames = cast("list[AudioFrame]", packet.decode())
        except av.InvalidDataError:
            # Where two files were joined, tags and pictures of any size lie between the frames.
            is_joined = is_joined or bool(_TAG.search(bytes(packet)))
            lost += 0 if is_joined else 8 * packet.size / (stream.bit_rate or 128_000)
            where, run = float((packet.pts or 0) * packet.time_base), 0
            continue
        if (run := run + 1) > _SOUND_AGAIN and lost > _MOST_LOST:
            raise _mend(path, f"damaged near {where:.1f} s")
        yield from frames


def unbroken_frames(path: Path, container: "InputContainer") -> Iterator["AudioFrame"]:
    """The decoded frames from where the container stands, with none missing between them."""
    if _kind(container) == "mp3":
        yield from _mp3_frames(path, container)
        return
    due, jitter = None, _JITTER.get(_kind(container))
    for frame in container.decode(audio=0):
        if jitter and frame.time is not None:
            if due is not None and frame.time > due + jitter:
                raise _mend(path, f"damaged near {due:.1f} s")
            due = frame.time + frame.samples / frame.sample_rate
        yield frame


def _promised_size(path: Path) -> int:
    """The least number of bytes that a WAV file's header, or an Ogg file's last page, calls for."""
    with path.open("rb") as file:
        head = file.read(28).ljust(28)
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_PAGE))
        if head.startswith(b"OggS") and (page := (tail := file.read()).rfind(b"OggS\0")) >= 0:
            parts = tail[page + 26 : page + 27].ljust(1, b"\0")[0]
            return start + page + 27 + parts + sum(tail[page + 27 :][:parts])
    layout = {b"RIFF": "<4xI", b"RF64": "<20xQ", b"riff": "<16xQ"}.get(head[:4])
    size = struct.unpack_from(layout, head)[0] if layout else 0
    # A recorder that is still writing, or a pipe, leaves 0 or a huge number in place of the size.
    return size if size < (0x7FFF0000 if head.startswith(b"RIFF") else 2**48) else 0


def _lacks_frames(path: Path, promised_bytes: float) -> bool:
    """FFmpeg estimates the length of an MP3 that outgrew its header, so bytes must bear it out."""
    with path.open("rb") as file:
        head = file.read(10)
    tag = sum(byte << 7 * i for i, byte in enumerate(head[:5:-1])) * head.startswith(b"ID3")
    return promised_bytes > 1.001 * (path.stat().st_size - tag)


def check_whole(path: Path, container: "InputContainer", seconds: float) -> None:
    """Refuse a file that was cut, given the seconds that it decoded to."""
    if (missing := _promised_size(path) - path.stat().st_size) > 0:
        raise _mend(path, f"truncated: it lacks at least {missing:,} bytes")
    stream, kind = container.streams.audio[0], _kind(container)
    promised = float((stream.duration or 0) * (stream.time_base or 0))
    # Other formats only estimate their length. So does an MP3 with no header to give its delay.
    is_exact = kind in ("flac", "aiff", "mov") or (
        kind == "mp3"
        and stream.start_time
        and _lacks_frames(path, promised * (stream.bit_rate or 0) / 8)
    )
    if is_exact and promised > seconds + _PADDING:
        raise _mend(path, f"truncated: it holds {seconds:.1f} s of {promised:.1f} s")
