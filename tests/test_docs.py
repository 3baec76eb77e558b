import re
from pathlib import Path

from sedal_core import read_events

ROOT = Path(__file__).parents[1]


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL
    )
    names = {}
    exec("\n".join(blocks), names)
    assert names["recordings"][0].frames.shape == (200, 32)
    assert read_events("events.tsv").filename.nunique() == len(names["test"].files)


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "data/README.md", *ROOT.glob("docs/*.md")]
    links = [
        page.parent / link
        for page in pages
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
