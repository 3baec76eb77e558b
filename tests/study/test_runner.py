import re

import nbformat
import pandas as pd
import pytest

from sedal_core.cli import main
from sedal_core.study.runner import find_notebooks


def notebook(path, *sources):
    cells = [
        nbformat.v4.new_markdown_cell("# A <b> title\n\nIt asks $x_1 < y_2$ and `$HOME$`."),
        nbformat.v4.new_code_cell(
            "counts: list[float] = []\nword = 'a'", metadata={"tags": ["parameters"]}
        ),
        *map(nbformat.v4.new_code_cell, sources),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return str(path)


def test_parameters_arrive_typed_and_text_stays_text(tmp_path):
    path = notebook(tmp_path / "mine.ipynb", "print('total', sum(counts), word)")
    assert (
        main(
            [
                "study",
                path,
                "-p",
                "counts",
                "[1, 2.5]",
                "-p",
                "word",
                '<script>"',
                "--out",
                str(tmp_path),
            ]
        )
        == 0
    )
    page = (tmp_path / "mine.html").read_text()
    assert "total 3.5 &lt;script&gt;" in page
    assert "<script" not in page
    assert "<msub><mi>x</mi>" in page
    assert "<code>$HOME$</code>" in page
    assert '<a href="mine.html">A &lt;b&gt; title</a>' in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize(
    ("source", "cause"), [("1 / 0", "ZeroDivisionError"), ("import os; os._exit(1)", "died")]
)
def test_a_failing_notebook_names_its_cell(tmp_path, capsys, source, cause):
    path = notebook(tmp_path / "bad.ipynb", "x = 1", source, "x = 2")
    assert main(["study", path, "-p", "word", "b", "--out", str(tmp_path)]) == 1
    assert re.search(
        rf"bad.ipynb failed in cell 4 \({re.escape(source)}\): .*{cause}", capsys.readouterr().err
    )
    assert "Failed." in (tmp_path / "index.html").read_text()


def test_every_notebook_runs_into_a_self_contained_report(tmp_path):
    small = {"size": "0.1", "encoder": "log-mel", "seeds": "1", "budgets": "2,100"}
    assert (
        main(
            [
                "study",
                "--out",
                str(tmp_path),
                *(word for item in small.items() for word in ("-p", *item)),
            ]
        )
        == 0
    )
    for path in find_notebooks([]):
        assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)
        page = (tmp_path / f"{path.stem}.html").read_text()
        assert f'href="{path.stem}.html"' in (tmp_path / "index.html").read_text()
        assert "data:image/png" in page
        assert not re.search(r'<script|<link|src="(?!data:)', page)
    assert len(pd.read_csv(tmp_path / "03_experiment_b.csv")) == 3 * 2
