import shutil

import numpy as np
import pandas as pd
import pytest

from sedal_core import Answer, Corpus, Event, InputError, Span, read_events
from sedal_core.labelling.labels import Label

FIRST = "20260501_165955"
ODD = '=a, "b" [c]; é'


def said(project):
    return sorted(
        (label.answer.span, label.source, label.answer) for label in project.store.labels()
    )


@pytest.fixture
def mixed(create):
    """One label of every kind."""
    project = create(classes=["low", ODD, "NA"])
    x, y = (recording.content for recording in project.recordings[::7])
    no = dict.fromkeys(project.classes, False)
    answers = [
        (Answer(Span(x, 0, 1.5), no), "listened"),
        (Answer(Span(x, 0, 1.5), no | {"NA": True}), "audit"),
        (Answer(Span(x, 1.5, 3), {}), "listened"),
        (Answer(Span(x, 3, 5), no | {"low": True, ODD: True}), "listened"),
        (
            Answer(
                Span(x, 5, 8),
                no | {"low": True, ODD: True},
                (Event(5.1234567, 6, "low"), Event(7, 7.5, "low")),
            ),
            "listened",
        ),
        (Answer(Span(x, 5.5, 6.5), {ODD: False}), "detection"),
        (Answer(Span(x, 9, 10), {"NA": True}, (Event(9, 10, "NA"),)), "imported"),
        (Answer(Span(y, 0, 12), no, ()), "imported"),
    ]
    project.store.add(Label(*pair) for pair in answers)
    return project


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize("format", ["tsv", "csv", "raven", "audacity"])
def test_export_then_import_gives_the_same_labels(mixed, create, tmp_path, format, complete):
    written = mixed.export(
        mixed.label_table(), out := tmp_path / f"out/labels.{format}", format=format
    )
    assert len(written) == (1 if format in ("tsv", "csv") else 2)
    assert not any(f"{mark}=" in path.read_text("utf-8") for path in written for mark in "\t,\n")
    shutil.copytree(tmp_path / "audio", tmp_path / "copy")
    assert said(create("second", classes=(), audio="copy", labels=out, complete=complete)) == said(
        mixed
    )


def test_an_export_never_passes_for_a_complete_table(mixed, tmp_path):
    (path,) = mixed.export(mixed.label_table(), tmp_path / "labels.tsv")
    assert read_events(path).onset.notna().all()
    with pytest.raises(InputError, match="only the parts that were heard"):
        Corpus.from_table(path)


@pytest.mark.parametrize("format", ["csv", "raven", "audacity"])
def test_detections_in_every_format_read_back(create, tmp_path, format):
    project = create(labels=tmp_path / "truth.tsv", complete=True)
    found = project.detect()
    written = project.export(found, tmp_path / "found", format=format)
    back = pd.concat(map(read_events, written))
    columns = ["onset", "offset", "event_label"]
    assert sorted(back[columns].values.tolist()) == sorted(found[columns].values.tolist())


def test_only_our_own_unedited_files_are_replaced(mixed, tmp_path):
    table, before = mixed.label_table(), (tmp_path / "truth.tsv").read_text()
    with pytest.raises(InputError, match="may hold your own work"):
        mixed.export(table, tmp_path / "truth.tsv")
    assert (tmp_path / "truth.tsv").read_text() == before
    mixed.export(table, tmp_path / "truth.tsv", overwrite=True)
    mixed.export(table[:1], tmp_path / "truth.tsv")
    assert len(read_events(tmp_path / "truth.tsv")) == 1


def test_the_rest_of_a_file_is_unlabelled_unless_complete(create, tmp_path, notices):
    (tmp_path / "tables").mkdir()
    head = "Selection\tBegin Time (s)\tEnd Time (s)\tAnnotation\tKind\n"
    (tmp_path / f"tables/{FIRST}.Table.1.selections.txt").write_text(
        head + "1\t1\t2\tx\tlow\n2\t4\t5\tx\twind"
    )
    (tmp_path / "tables/20260501_175955.Table.1.selections.txt").write_text(head)
    options, event = {"labels": tmp_path / "tables", "label_column": "Kind"}, (Event(1, 2, "low"),)
    partly, wholly = create("a", **options), create("b", complete=True, **options)
    assert [(a.span[1:], *a[1:]) for a, *_ in partly.store.labels()] == [
        ((1, 2), {"low": True}, event)
    ]
    assert [(a.span[1:], *a[1:]) for a, *_ in wholly.store.labels()] == [
        ((0, 12), {"low": True, "high": False}, event),
        ((0, 12), {"low": False, "high": False}, ()),
    ]
    assert any("wind (1)" in notice for notice in notices)


def test_a_second_complete_table_adds_its_class_and_keeps_the_others(create, tmp_path):
    project = create(labels=tmp_path / "truth.tsv", complete=True)
    (tmp_path / "more.tsv").write_text(f"{FIRST}.wav\t4\t5\twind")
    project.import_labels(tmp_path / "more.tsv", complete=True)
    first, second = (label.answer for label in project.store.labels()[:2])
    assert [event.label for event in first.events] == ["low", "wind", "high"]
    assert "wind" not in second.labels


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("other.wav\t0\t1\tlow", "other.wav, which is not among"),
        (f"{FIRST}.wav\t0\t1\tLow", "only in case"),
        (f"{FIRST}.wav\t11\t20\tlow", "ends at 12 s"),
        ("twin.wav\t0\t1\tlow", "could be"),
        (
            f"site 0/{FIRST}.wav\t0\t1\tlow\nsite 9/{FIRST}.wav\t0\t1\tlow",
            "site 9.*only file of that name",
        ),
        (f"outside/{FIRST}.wav\t0\t1\tlow", "not among"),
    ],
)
def test_a_faulty_table_imports_nothing(create, wav, tmp_path, row, cause):
    for site in (0, 1):
        wav(f"audio/site {site}/twin.wav", [site / 2] * 20_000)
    wav(f"outside/{FIRST}.wav", [0.0] * 20_000)
    project = create()
    (tmp_path / "t.tsv").write_text(f"20260501_175955.wav\t0\t1\tnew\n{row}")
    with pytest.raises(InputError, match=cause):
        project.import_labels(tmp_path / "t.tsv")
    assert (project.store.labels(), project.classes) == ([], ["low", "high"])


def test_accents_match_however_they_are_stored(create, wav, tmp_path):
    wav("audio/e\u0301te\u0301.wav", np.zeros(32_000))
    (table := tmp_path / "t.tsv").write_text("\xe9t\xe9.wav\t0\t1\the\u0301ron", "utf-8")
    project = create(classes=["h\xe9ron"], labels=table)
    assert [label.answer.labels for label in project.store.labels()] == [{"h\xe9ron": True}]


@pytest.mark.parametrize("row", ["nowhere.wav\t0\t1\tlow", "{}\t0\t99\tlow", "{}\t0\t1\tLOW"])
def test_a_refused_row_is_named_by_its_line(create, truth, tmp_path, row):
    name = next(iter(truth)).name
    (table := tmp_path / "t.tsv").write_text(f"{name}\t0\t1\tlow\n\n{row.format(name)}")
    with pytest.raises(InputError, match=r"t\.tsv, line 3"):
        create(labels=table)
