import pandas as pd
import pytest

from sedal_core import InputError, read_events, write_events
from sedal_core.data.events import event_table, events_by_file

HEAD = "filename\tonset\toffset\tevent_label\n"
EXPECTED = {"b.wav": [], "a 1.wav": [(1.5, 62.0, "NA")]}


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="table.tsv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_events(tmp_path / name, **options)

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "b.wav\na 1.wav\t1.5\t62\tNA\n",
        "\ufeff" + (HEAD + "b.wav\t\t\t\na 1.wav\t1.5\t62\tNA\n").replace("\n", "\r\n"),
        "b.wav\na 1.wav\t1.5\t62\tNA",
        "Night one;;;\n\nLabel;Offset;Onset (s);File;Notes\n;;;b.wav;\n;;;;\nNA;62,0;1,5;a 1.wav;far\n",
        'filename, onset, offset, event_label\nb.wav,,,\n"a 1.wav", 0:01.5, 00:01:02, NA \n',
    ],
)
def test_ways_of_saving_one_table(read, text):
    table = read(text)
    assert list(table.columns) == ["filename", "onset", "offset", "event_label"]
    assert events_by_file(table) == EXPECTED


def test_raven_views_and_audacity_frequencies(read):
    raven = "Selection\tView\tBegin Time (s)\tEnd Time (s)\tSpecies\tCall\n"
    raven += "1\tWaveform 1\t1\t2\towl\thoot\n1\tSpectrogram 1\t1\t2\towl\thoot\n"
    assert events_by_file(read(raven, "a.b.Table.1.selections.txt")) == {"a.b": [(1, 2, "owl")]}
    assert read(raven, label_column="call").event_label.tolist() == ["hoot"]
    assert events_by_file(read("1\t2\towl, far\n\\\t300\t900\n", "a.txt")) == {
        "a": [(1, 2, "owl, far")]
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEAD + "a.wav\t2\t1\tdog", "line 2: the offset 1 comes before"),
        (HEAD + "\na.wav\t-1\t1\tdog", "line 3: the time -1"),
        (HEAD + "a.wav\tsoon\t1\tdog", "line 2: 'soon' is not a time"),
        (HEAD + "a.wav\t\t\tdog", "line 2: '' is not a time"),
        (HEAD + "a.wav\t0\t1\t", "line 2: the event has no label"),
        (HEAD + "\t0\t1\tdog", "line 2: the file name is missing"),
        (HEAD + "a.wav\t0.5\t1,234\tdog", "line 2: the times mix"),
        (HEAD + 'a.wav\t0\t1\t"dog\nb.wav\t0\t1\tcat\n', "never closed"),
        ("name\tfrom_ms\tto_ms\twhat\na.wav\t0\t1\tdog", "no onset and offset columns"),
        ("filename\tonset\toffset\na.wav\t0\t1", "no column event_label"),
        ("some words", "not an event table"),
        (HEAD.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=rf"table\.tsv.*{cause}"):
        read(text)


def test_written_text_is_inert_and_reads_back(tmp_path):
    table = event_table(
        {"=a.wav": [(0.25, 1, "=1+1"), (2, 3, "'-x"), (3, 4, 'say "hi"')], "b.wav": []}
    )
    write_events(table, tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text().startswith(HEAD + "./=a.wav\t0.25\t1.0\t'=1+1\n")
    pd.testing.assert_frame_equal(read_events(tmp_path / "t.tsv"), table)


@pytest.mark.parametrize(
    ("name", "events", "first"),
    [
        ("imoto_25class/meta_development.txt", 4675, (0.0, 4.037666, "people talking")),
        ("imoto_25class/meta_evaluation.txt", 1634, (5.027725, 10.637171, "car")),
        ("tut_sound_events_2017/meta/street/b098.ann", None, (4.753563, 11.544367, "car")),
        (
            "tau_spatial_2019/metadata_dev/split1_ir0_ov1_1.csv",
            None,
            (0.36645229108, 1.33445229108, "cough"),
        ),
        ("desed/validation.tsv", None, (0.0, 9.971, "Vacuum_cleaner")),
        ("audacity/spinetail.txt", None, (0.101385, 0.36752, "SP")),
        (
            "raven/Recording_1_Segment_02.Table.1.selections.txt",
            None,
            (154.387792767, 154.911598217, "EATO"),
        ),
    ],
)
def test_public_tables(formats, name, events, first):
    table = read_events(formats / name)
    assert tuple(table.iloc[0, 1:4]) == first
    assert events in (None, len(table))
