"""Clock times from recorders' file names, and detections by day.

Times are the recorder's own clock, with no time zone and no change for summer time.
"""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

from sedal_core.data.events import events_by_file
from sedal_core.errors import InputError
from sedal_core.labelling.recordings import Notify, Recording

# Year first only: with the day or month first, a name such as 01-02-2024 is ambiguous.
_STAMP = re.compile(
    r"(?<!\d)(?=((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_T $]?(\d\d)[-_:.h]?(\d\d)(?:[-_:.m]?(\d\d))?(?!\d))"
)


def start_time(path: Path) -> datetime | None:
    """As in ``20240517_213000.WAV``, ``SM4_20240517$213000.wav`` or ``2024-05-17T21-30-00.flac``."""
    for match in _STAMP.finditer(path.stem):
        try:
            year, month, day, hour, minute, second = map(int, match.groups("0"))
            return datetime(year, month, day, hour, minute, second)
        except ValueError:
            continue  # a serial number that looks like a date
    return None


def check_hour(hour: float) -> None:
    if not 0 <= hour < 24:
        raise InputError(f"A day starts at an hour from 0 up to 24, not {hour:g}.")


def with_clock_times(events: pd.DataFrame, recordings: Sequence[Recording]) -> pd.DataFrame:
    """Add each event's ``clock_time``, if any file's name carries its start."""
    starts = {str(recording.path): start_time(recording.path) for recording in recordings}
    if not any(starts.values()):
        return events
    start = pd.to_datetime(events["filename"].map(starts))
    return events.assign(
        clock_time=(start + pd.to_timedelta(events["onset"], unit="s")).dt.round("ms")
    )


def daily_table(
    events: pd.DataFrame,
    recordings: Sequence[Recording],
    classes: Sequence[str],
    day_start: float = 0,
    notify: Notify = lambda _: None,
) -> pd.DataFrame:
    """Detections and minutes recorded for each folder, day and class, zeros included.

    A day is named by the date on which it starts. Files with no time in their name count under an
    empty day, and a second copy of a recording in one folder is not counted.
    """
    check_hour(day_start)
    if untimed := [path.name for path, *_ in recordings if start_time(path) is None]:
        notify(
            f"{len(untimed):,} files, such as {untimed[0]}, count under no day: their names hold no"
            " time like 20240517_213000."
        )
    found = events_by_file(events)
    seconds: dict[tuple[str, str], float] = {}
    counts: Counter[tuple[str, str, str]] = Counter()
    for path, _, duration in {
        (r.path.parent, r.content, start_time(r.path)): r for r in recordings
    }.values():
        folder, start = str(path.parent), start_time(path)
        # Each part is a day, and the seconds of the recording that fall in it.
        parts = [("", 0.0, duration)]
        if start is not None:
            shifted = start - timedelta(hours=day_start)
            lead = (shifted - shifted.replace(hour=0, minute=0, second=0)).total_seconds()
            parts = [
                (
                    str(shifted.date() + timedelta(n)),
                    max(0, 86400 * n - lead),
                    min(duration, 86400 * (n + 1) - lead),
                )
                for n in range(int((lead + duration - 1e-6) // 86400) + 1)
            ]
        for day, first, last in parts:
            seconds[folder, day] = seconds.get((folder, day), 0) + last - first
            counts.update(
                (folder, day, e.label) for e in found[str(path)] if first <= e.onset < last
            )
    rows = [
        (folder, day, name, counts[folder, day, name], round(total / 60, 2))
        for (folder, day), total in sorted(seconds.items())
        for name in classes
    ]
    return pd.DataFrame(
        rows, columns=["folder", "day", "event_label", "detections", "minutes_recorded"]
    )
