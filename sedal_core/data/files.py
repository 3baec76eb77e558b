"""Where things are stored, how they are named by content, and how they are written whole."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def data_home() -> Path:
    """The folder of downloaded data sets, which is only read: ``SEDAL_DATA``, or ``./data``."""
    return Path(os.environ.get("SEDAL_DATA", "data")).expanduser()


def cache_home() -> Path:
    """The folder of what can be computed again: ``SEDAL_CACHE``, or ``~/.cache/sedal``."""
    return Path(os.environ.get("SEDAL_CACHE", "~/.cache/sedal")).expanduser().absolute()


def file_digest(path: Path) -> str:
    """A name for the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def stamp(path: Path) -> str:
    """Changes whenever the file is written, even if its size and date are then put back.

    It is empty for a file that does not exist.
    """
    try:
        status = path.stat()
    except FileNotFoundError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def digest(*settings: object) -> str:
    """A name for JSON-serialisable settings."""
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:32]


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes ``path`` on success, so no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def notebook_folder() -> Path:
    """Our notebooks: inside the package when installed from a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return (package if (package / "notebooks").is_dir() else package.parent) / "notebooks"
