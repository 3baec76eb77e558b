"""Executed notebooks as HTML pages that run no script and make no request."""

import os
import platform
import re
from collections.abc import Mapping
from html import escape
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from IPython.display import display
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from sedal_core.kernels.device import pick_device

_MATH = re.compile(r"`[^`]*`|\$\$(.+?)\$\$|\$(\S[^$\n]*?)\$", re.DOTALL)
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"


def attach(table: pd.DataFrame, name: str) -> None:
    """From a notebook: have a table saved as CSV beside the report, and linked from it."""
    bundle = {"text/csv": table.to_csv(index=False), "text/plain": f"{name}: {len(table)} rows"}
    display(bundle, metadata={"filename": name}, raw=True)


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
                (folder / name).write_text(
                    output.data.pop("text/csv"), encoding="utf-8", newline=""
                )
                output.data["text/html"] = (
                    f'<p>Every row: <a href="{quote(name)}">{escape(name)}</a></p>'
                )


def write_report(
    notebook: NotebookNode, path: Path, parameters: Mapping[str, object], failure: str | None = None
) -> None:
    """Write an executed notebook as one page. Its first heading and paragraph go in the index."""
    opening = next((cell.source for cell in notebook.cells if cell.cell_type == "markdown"), "")
    title, _, rest = opening.partition("\n")
    summary = rest.strip().partition("\n\n")[0]
    notebook.metadata.pop("widgets", None)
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
        f"{pick_device().type}, {os.cpu_count()} {platform.machine()} cores",
        f"{notebook.metadata.papermill.duration or 0:.0f} s",
    ]
    body = (
        '<nav><a href="index.html">All reports</a></nav>'
        + (f'<p class="failure">{escape(failure)}</p>' if failure else "")
        + exporter.from_notebook_node(notebook)[0]
        + f"<footer>{escape(' · '.join(facts))}</footer>"
    )
    summary = f"Failed. {failure}" if failure else " ".join(summary.split())
    path.write_text(_page(title.lstrip("# ") or path.stem, summary, body), encoding="utf-8")


def write_index(folder: Path) -> None:
    """List every report in the folder, from this run or an earlier one."""
    head = re.compile(
        r'content="sedal">\n<title>(.*?)</title>\n<meta name="description" content="(.*?)">',
        re.DOTALL,
    )
    items = [
        f'<li><a href="{quote(page.name)}">{found[1]}</a><p>{found[2]}</p></li>'
        for page in sorted(folder.glob("*.html"))
        if page.name != "index.html" and (found := head.search(page.read_text("utf-8", "replace")))
    ]
    summary = "Active learning for sound event detection, after Zhao, Heittola and Virtanen (2020)."
    body = f'<h1>sedal reports</h1><p>{summary}</p><ol class="reports">{"".join(items)}</ol>'
    (folder / "index.html").write_text(_page("sedal reports", summary, body), encoding="utf-8")
