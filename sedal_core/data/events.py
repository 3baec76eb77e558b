"""Event tables: DCASE's TSV, as a DataFrame of ``filename onset offset event_label``.

A row with a file name alone says that the file was checked and holds no event. Its other
columns are missing values.
"""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sedal_core.data.files import written_whole
from sedal_core.errors import InputError

COLUMNS = ["filename", "onset", "offset", "event_label"]
LABEL_COLUMNS = [
    "answer",
    "strength",
    "heard_onset",
    "heard_offset",
    "absent",
    "source",
    "content_id",
]
"""What a project's exported labels add. With them, a timed row may have no label."""

# Headings in order of preference, in lower case and with only their letters kept.
_HEADINGS = {
    "filename": "filename file path audiofile beginfile beginpath recording",
    "onset": "onset onsets begintimes start starts starttime starttimes eventstarttime begin",
    "offset": "offset offsets endtimes end ends endtime eventendtime stop",
    "event_label": "eventlabel label class event species annotation soundeventrecording",
    "confidence": "confidence",
    "scene_label": "scenelabel scene",
    **{name: name.replace("_", "") for name in LABEL_COLUMNS},
    "selection": "selection",
    "file_offset": "fileoffsets",
}
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)")
_TABLE_SUFFIX = re.compile(r"(\.Table\.\d+)?(\.selections|\.audacity)?\.\w+$", re.IGNORECASE)
_FORMULA = r"'*[-=+@]"  # how a cell that a spreadsheet would run begins


class Event(NamedTuple):
    onset: float
    offset: float
    label: str


def event_table(
    events: Mapping[str, Iterable[Sequence]], extra: Sequence[str] = ()
) -> pd.DataFrame:
    """A table from each file's ``(onset, offset, label, *extra)`` rows. Files with none get a bare row."""
    columns = [*COLUMNS, *extra]
    bare = [[None] * (len(columns) - 1)]
    rows = [(name, *row) for name, found in events.items() for row in list(found) or bare]
    return pd.DataFrame(rows, columns=columns).astype({"onset": float, "offset": float})


def events_by_file(table: pd.DataFrame) -> dict[str, list[Event]]:
    """Every file that the table names, in its order, with its events."""
    events: dict[str, list[Event]] = {name: [] for name in table["filename"]}
    for name, *event in table[COLUMNS].dropna().itertuples(index=False):
        events[name].append(Event(*event))
    return events


def classes_of(*tables: pd.DataFrame) -> list[str]:
    """The classes of these tables, sorted, as ``evaluate``'s counts are."""
    return sorted({label for table in tables for label in table["event_label"].dropna()})


def table_text(table: pd.DataFrame, separator: str = "\t") -> str:
    """Any table as delimited text, in which nothing would run as a spreadsheet formula."""
    table = table.copy()
    for name in table.select_dtypes(exclude="number"):
        guard = "./" if name == "filename" else "'"
        table[name] = table[name].replace(f"^({_FORMULA})", rf"{guard}\1", regex=True)
    return table.round(dict.fromkeys(table.select_dtypes("float"), 6)).to_csv(
        sep=separator, index=False, lineterminator="\n"
    )


def write_events(table: pd.DataFrame, path: Path | str) -> None:
    """Write an event table as TSV, with its four columns first."""
    text = table_text(table[COLUMNS + [name for name in table if name not in COLUMNS]])
    with written_whole(Path(path)) as scratch:
        scratch.write_bytes(text.encode())


def _fit(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """How well a separator suits: labels and notes may hold any of them, but times stand alone."""
    rows = [[cell.strip(' "\r\n') for cell in line.split(separator)] for line in lines]
    timed = sum(sum(bool(_TIME.fullmatch(cell)) for cell in row) >= 2 for row in rows)
    return timed, sum(len(row) > 2 for row in rows)


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"The table {path} is not UTF-8 text: save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"The table {path} cannot be read: {error.strerror}.") from error
    lines = text.splitlines(keepends=True)
    separator = max("\t;,", key=lambda candidate: _fit(lines[:500], candidate))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    for line, row in rows:
        if any("\n" in cell and separator in cell for cell in row):
            raise InputError(f"{path}, line {line}: a quotation mark above is never closed.")
    # Audacity follows a label with a row of its frequencies, which starts with a backslash.
    return [(line, row) for line, row in rows if any(row) and row[0] != "\\"]


def _heading(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _layout(
    path: Path, rows: list[list[str]], label_column: str | None
) -> tuple[dict[str, int], int]:
    """Which column holds what, and the index of the first row of data."""
    for index, row in enumerate(rows):
        names = [_heading(cell) for cell in row]
        found = {
            column: matches[0]
            for column, aliases in _HEADINGS.items()
            if (matches := [names.index(alias) for alias in aliases.split() if alias in names])
        }
        if "onset" in found and "offset" in found:
            if label_column is not None and _heading(label_column) in names:
                found["event_label"] = names.index(_heading(label_column))
            elif label_column is not None or "event_label" not in found:
                wanted = label_column or "event_label"
                raise InputError(
                    f"{path} has no column {wanted}: its columns are {', '.join(row)}."
                )
            return found, index + 1
        is_time = [bool(_TIME.fullmatch(cell)) for cell in row[:4]]
        for onset in range(len(is_time) - 1):
            if is_time[onset] and is_time[onset + 1]:
                # DCASE's bare layouts: [file, [scene,]] onset, offset, label.
                if unknown := [above for above in rows[:index] if sum(map(bool, above)) > 2]:
                    listed = ", ".join(unknown[-1])
                    raise InputError(f"{path} has no onset and offset columns, only {listed}.")
                order = ["filename", "scene_label"][:onset] + COLUMNS[1:]
                named = [i for i in range(index) if onset and re.search(r"\.\w{2,4}$", rows[i][0])]
                return {column: i for i, column in enumerate(order)}, min(named, default=index)
    if all(re.search(r"\.\w{2,4}$", row[0]) and not any(row[1:]) for row in rows):
        return {"filename": 0}, 0
    raise InputError(f"{path} is not an event table: it has no onset and offset columns.")


def _seconds(text: str, where: str) -> float:
    match = _TIME.fullmatch(text)
    if match is None:
        raise InputError(f"{where}: '{text}' is not a time in seconds.")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    if not 0 <= seconds < math.inf:
        raise InputError(f"{where}: the time {text} lies outside any recording.")
    return 3600 * hours + 60 * minutes + seconds


def _unguarded(text: str) -> str:
    return re.sub(f"^'({_FORMULA})", r"\1", text)


def _event(cells: dict[str, str], where: str) -> dict[str, object]:
    """The four columns, and any that we keep beside them, from one row's text."""
    record: dict[str, object] = {
        "filename": cells["filename"].replace("\\", "/").removeprefix("./")
    }
    if not record["filename"]:
        raise InputError(f"{where}: the file name is missing.")
    if "scene_label" in cells:
        record["scene_label"] = cells["scene_label"] or None
    if not any(cells.get(column) for column in COLUMNS[1:]):
        return record
    onset, offset = _seconds(cells["onset"], where), _seconds(cells["offset"], where)
    if offset < onset:
        raise InputError(f"{where}: the offset {offset:g} comes before the onset {onset:g}.")
    if "heard_onset" in cells:
        record |= {name: _unguarded(cells.get(name, "")) for name in LABEL_COLUMNS}
        record |= {
            name: _seconds(cells.get(name, ""), where) for name in ("heard_onset", "heard_offset")
        }
    elif not cells["event_label"]:
        raise InputError(f"{where}: the event has no label.")
    if cells.get("file_offset"):  # Raven counts its times through a whole sequence of files
        start = _seconds(cells["file_offset"], where)
        onset, offset = start, start + offset - onset
    if "confidence" in cells:
        record["confidence"] = pd.to_numeric(cells["confidence"].replace(",", "."), errors="coerce")
    return record | {
        "onset": onset,
        "offset": offset,
        "event_label": _unguarded(cells["event_label"]) or None,
    }


def read_events(path: Path | str, *, label_column: str | None = None) -> pd.DataFrame:
    """Read an event table, as DCASE, Raven, Audacity or a spreadsheet writes it.

    A table with no column of file names describes one recording, and its own name, less the
    extension, stands as the file name. ``label_column`` picks the column of labels by its heading.
    """
    path = Path(path)
    rows = _rows(path)
    layout, first = _layout(path, [row for _, row in rows], label_column)
    own_name = {"filename": _TABLE_SUFFIX.sub("", path.name)}
    records, marks = {}, set()
    for line, row in rows[first:]:
        cells = own_name | {name: row[i] if i < len(row) else "" for name, i in layout.items()}
        record = _event(cells, f"{path}, line {line}")
        marks |= set(cells.get("onset", "") + cells.get("offset", "")) & {".", ","}
        if len(marks) > 1:
            raise InputError(f"{path}, line {line}: the times mix decimal points and commas.")
        # Raven repeats a selection once for each view.
        records[(cells.get("selection") or line, *record.values())] = record
    if not records and "filename" not in layout:
        records[(0,)] = dict(own_name)
    extra: list[str] = [name for name in ("confidence", "scene_label") if name in layout]
    extra += LABEL_COLUMNS if "heard_onset" in layout else []
    table = pd.DataFrame(list(records.values()), columns=COLUMNS + extra)
    return table.astype({"onset": float, "offset": float})
