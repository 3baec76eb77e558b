"""``sedal study``: execute notebooks with papermill, and write their reports."""

import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import nbformat
import papermill
from traitlets.config import Config

from sedal_core.data.files import check_writable, notebook_folder
from sedal_core.errors import InputError
from sedal_core.study.parameters import assign
from sedal_core.study.report import write_index, write_report


def find_notebooks(names: Sequence[str]) -> list[Path]:
    """Notebooks by path, or ours by any unique part of their name. No names means all of ours."""
    ours = sorted(notebook_folder().glob("[0-9]*.ipynb"))
    found = []
    for name in names:
        matches = [Path(name)] if Path(name).is_file() else [p for p in ours if name in p.name]
        if len(matches) != 1:
            raise InputError(
                f"There is no notebook {name}: choose from {', '.join(p.stem for p in ours)}."
            )
        found += matches
    return found or ours


def _execute(
    notebook: Path, values: Mapping[str, object], result: Path, progress: bool
) -> str | None:
    """Run a notebook, and say what went wrong, if anything did."""
    try:
        bar = {"desc": notebook.stem} if progress else False
        # A socket in our own folder, since other users of a machine could listen to a port.
        private = {"transport": "ipc", "ip": str(result.with_name("kernel"))}
        papermill.execute_notebook(
            notebook,
            result,
            dict(values),
            kernel_name="python3",
            language="python",
            progress_bar=bar,
            config=Config(KernelManager=private if os.name == "posix" else {}),
        )
    except papermill.PapermillExecutionError as error:
        bug = f"{error.ename}: {error.evalue} (its report has the traceback)"
        return _failure(notebook, result, error.evalue if error.ename == "InputError" else bug)
    except RuntimeError as error:  # the kernel died, as when memory runs out
        return _failure(notebook, result, str(error))
    except KeyboardInterrupt:
        logging.getLogger(
            "asyncio"
        ).disabled = True  # it would print the abandoned cell's traceback
        raise
    return None


def _failure(notebook: Path, result: Path, cause: str) -> str:
    """Name the failed cell by its place in the notebook as written, before papermill added to it."""
    added = {"injected-parameters", "papermill-error-cell-tag"}
    cells = [
        c for c in nbformat.read(result, 4).cells if not added & set(c.metadata.get("tags", ()))
    ]
    started = [i for i, c in enumerate(cells) if c.metadata.get("papermill", {}).get("start_time")]
    index = max(started, default=0)
    opening = cells[index].source.partition("\n")[0][:60]
    return f"{notebook.name} failed in cell {index + 1} ({opening}): {' '.join(cause.split())}"


def run_study(
    notebooks: Sequence[str] = (),
    *,
    profile: str = "quick",
    parameters: Mapping[str, str] | None = None,
    out: Path | None = None,
    progress: bool = False,
) -> Path:
    """Write a report for each notebook in ``out``, and return the index page.

    ``parameters`` are given as text, as on a command line. A failing notebook stops the study, and
    its report shows how far it came.
    """
    paths = find_notebooks(notebooks)
    assigned = assign(paths, profile, parameters or {})
    out = Path("reports", profile) if out is None else out
    check_writable(out)
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # or a kernel of another environment may win
    logging.getLogger("papermill").setLevel(logging.ERROR)
    for notebook, values in zip(paths, assigned, strict=True):
        with tempfile.TemporaryDirectory() as scratch:
            result = Path(scratch, notebook.name)
            failure = _execute(notebook, values, result, progress)
            write_report(nbformat.read(result, 4), out / f"{notebook.stem}.html", values, failure)
        write_index(out)
        if failure:
            raise InputError(failure)
    return out / "index.html"
