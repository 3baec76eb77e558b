"""Ways in: the demo project, and JupyterLab on a project's own copy of the labelling notebook."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import nbformat
import numpy as np

from sedal_core.data.files import notebook_folder, written_whole
from sedal_core.data.mixer import mix_rare
from sedal_core.data.synthesis import synthetic_sources

DEMO_CLASSES = ("bark", "glass", "meow")


def demo_audio(folder: Path | str, count: int = 48) -> Path:
    """Synthesise a night of recordings, 15 s of every quarter hour, unless they are there already."""
    import soundfile

    folder = Path(folder)
    times = np.datetime64("2026-05-01T18:00") + 15 * np.arange(count)
    paths = [folder / f"{time:%Y%m%d_%H%M%S}.wav" for time in times.tolist()]
    if not all(path.exists() for path in paths):
        sources = synthetic_sources(seed=7)
        for number, path in enumerate(paths):
            waveform, _ = mix_rare(sources, np.random.default_rng(number), 15.0)
            with written_whole(path) as scratch:
                soundfile.write(scratch, waveform, sources.sample_rate, format="WAV")
    return folder


def project_notebook(folder: Path) -> Path:
    """The project's copy of the labelling notebook, set to open it. An existing one is left alone."""
    path = folder / "label.ipynb"
    if not path.exists():
        notebook = nbformat.read(notebook_folder() / "label.ipynb", as_version=4)
        for cell in notebook.cells:
            cell.source = cell.source.replace("project_folder = None", 'project_folder = "."')
        with written_whole(path) as scratch:
            nbformat.write(notebook, scratch)
    return path


def open_lab(folder: Path, options: Sequence[str] = ()) -> NoReturn:
    """Become JupyterLab, on the loopback address and with its token on."""
    notebook = project_notebook(folder)
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    command = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1", "--allow-root"]
    sys.stdout.flush()
    os.execv(sys.executable, [*command, f"--ServerApp.root_dir={folder}", *options, str(notebook)])
