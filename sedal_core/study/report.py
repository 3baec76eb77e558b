"""Executed notebooks as HTML pages that run no script and make no request."""

import platform
import re
import shutil
import subprocess
from collections.abc import Mapping
from html import escape
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote, unquote

import pandas as pd
from joblib import cpu_count
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from sedal_core.data.files import write_whole
from sedal_core.kernels.device import describe_device
from sedal_core.study.claims import claims_html

_MATH = re.compile(r"`[^`]*`|\$\$(.+?)\$\$|\$(\S[^$\n]*?)\$", re.DOTALL)
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
_SUMMARY = (
    "Active learning for sound event detection, after Zhao, Heittola and Virtanen (2020), and"
    " curriculum learning, after Tonami et al. (2021)."
)
_READING = (
    "<b>Outside the <code>paper</code> profile, the audio is a look-alike of the papers', and the"
    " encoder and the networks' sizes are not theirs.</b> So a claim that fails here may hold there."
    " A claim holds if all of our interval over seeds meets its test, and does not if none of it"
    " does. An area is the mean height of an error curve below 100 %."
)


def _commit() -> str:
    """The commit of the checkout that sedal runs from, if it does."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not shutil.which("git"):
        return "no commit"

    def git(*words: str) -> str:
        return subprocess.run(
            ["git", *words], cwd=root, capture_output=True, text=True
        ).stdout.strip()

    edited = git("status", "--porcelain", "sedal_core", "notebooks")
    return f"commit {git('rev-parse', '--short', 'HEAD')}" + ", with edits" * bool(edited)


def _page(title: str, summary: str, body: str) -> str:
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="sedal">
<title>{escape(title)}</title>
<meta name="description" content="{escape(summary)}">
<style>{HtmlFormatter().get_style_defs(".highlight")}
{style}</style>
<main>{body}</main>
</html>
"""


def _mathml(match: re.Match[str]) -> str:
    if match[1]:
        return f"<div>{convert(match[1], display='block')}</div>"
    return convert(match[2]) if match[2] else match[0]


def _tidy(cell: NotebookNode, folder: Path) -> None:
    """Typeset equations, save attached tables, and drop progress bars."""
    if cell.cell_type == "markdown":
        cell.source = _MATH.sub(_mathml, cell.source)
    elif cell.cell_type == "code":
        cell.outputs = [
            output
            for output in cell.outputs
            if output.get("name") != "stderr"
            and "application/vnd.jupyter.widget-view+json" not in output.get("data", {})
        ]
        for output in cell.outputs:
            if "text/csv" in output.get("data", {}):
                name = Path(output.metadata.get("filename", "table.csv")).name
                write_whole(folder / name, output.data.pop("text/csv"))
                output.data["text/html"] = output.data.get("text/html", "") + (
                    f'<p>Every row: <a href="{quote(name)}">{escape(name)}</a></p>'
                )


def _tables(page: Path) -> list[Path]:
    """The tables that a report links to, which are therefore those of its last run."""
    text = page.read_text("utf-8", "replace") if page.exists() else ""
    names = re.findall(r'<p>Every row: <a href="([^"/]+)">', text)
    paths = {page.with_name(Path(unquote(name)).name): None for name in names}
    return [path for path in paths if path.is_file()]


def write_report(
    notebook: NotebookNode, path: Path, parameters: Mapping[str, object], failure: str | None = None
) -> None:
    """Write an executed notebook as one page. Its first heading and paragraph go in the index."""
    opening = next((cell.source for cell in notebook.cells if cell.cell_type == "markdown"), "")
    title, _, rest = opening.partition("\n")
    summary = rest.strip().partition("\n\n")[0]
    notebook.metadata.pop("widgets", None)
    for table in _tables(path):  # or an earlier run's would pass for those of a run that failed
        table.unlink()
    for cell in notebook.cells:
        _tidy(cell, path.parent)
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    facts = [
        *(f"{name} = {value}" for name, value in parameters.items()),
        *(f"{package} {version(package)}" for package in ("sedal", "torch", "transformers")),
        f"Python {platform.python_version()}",
        _commit(),
        f"{describe_device()}, {cpu_count()} cores",
        f"{notebook.metadata.papermill.duration or 0:.0f} s",
    ]
    body = (
        '<nav><a href="index.html">All reports</a></nav>'
        + (f'<p class="failure">{escape(failure)}</p>' if failure else "")
        + exporter.from_notebook_node(notebook)[0]
        + f"<footer>{escape(' · '.join(facts))}</footer>"
    )
    summary = f"Failed. {failure}" if failure else " ".join(summary.split())
    write_whole(path, _page(title.lstrip("# ") or path.stem, summary, body))


def _claims(page: Path) -> str:
    tables = [
        pd.read_csv(path, dtype=str, keep_default_na=False).replace(r"^'(?=[-+=@])", "", regex=True)
        for path in _tables(page)
        if path.name.endswith("_claims.csv")
    ]
    return claims_html(pd.concat(tables)) if any(map(len, tables)) else ""


def write_index(folder: Path) -> None:
    """List every report in the folder, from this run or an earlier one, and all of their claims."""
    head = re.compile(
        r'content="sedal">\n<title>(.*?)</title>\n<meta name="description" content="(.*?)">',
        re.DOTALL,
    )
    items = claims = ""
    for page in sorted(folder.glob("*.html")):
        if page.name != "index.html" and (found := head.search(page.read_text("utf-8", "replace"))):
            link = f'<a href="{quote(page.name)}">{found[1]}</a>'
            items += f"<li>{link}<p>{re.sub('[*`]', '', found[2])}</p></li>"
            claims += (table := _claims(page)) and f"<h3>{link}</h3>{table}"
    body = (
        f"<h1>sedal reports</h1><p>{_SUMMARY}</p>"
        + (claims and f"<h2>Do the papers' claims hold?</h2><p>{_READING}</p>{claims}")
        + f'<h2>All reports</h2><ol class="reports">{items}</ol>'
    )
    write_whole(folder / "index.html", _page("sedal reports", _SUMMARY, body))
