from datetime import datetime
from pathlib import Path

import pytest

from sedal_core.data.events import event_table
from sedal_core.labelling.clock import daily_table, start_time
from sedal_core.labelling.recordings import Recording


@pytest.mark.parametrize(
    "name",
    [
        "20240517_213000.WAV",
        "S4A01234_20240517$213000.wav",
        "2024-05-17T21-30-00Z.flac",
        "20249999_20240517_213000.wav",
        "pond 2024-05-17 21.30.m4a",
    ],
)
def test_recorders_names(name):
    assert start_time(Path(name)) == datetime(2024, 5, 17, 21, 30)


@pytest.mark.parametrize(
    "name", ["ZOOM0001.wav", "20240517.wav", "01-02-2024_2130.wav", "20240517_253000.wav"]
)
def test_no_time_is_guessed(name):
    assert start_time(Path(name)) is None


def test_a_recording_is_shared_between_the_days_that_it_touches():
    names = ["a/20240517_113000.wav", "a/20240518_020000.wav", "b/plain.wav"]
    recordings = [Recording(Path(name), name, 3600) for name in names]
    found = [[(10, 11, "owl"), (1800, 1801, "owl")], [(5, 6, "owl")], []]
    table = daily_table(
        event_table(dict(zip(names, found, strict=True))), recordings, ["owl"], day_start=12
    )
    assert table.values.tolist() == [
        ["a", "2024-05-16", "owl", 1, 30],
        ["a", "2024-05-17", "owl", 2, 90],
        ["b", "", "owl", 0, 60],
    ]
