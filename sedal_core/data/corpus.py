"""Recordings with their true events: what every data set becomes."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sedal_core.data.events import read_events
from sedal_core.errors import InputError


@dataclass(frozen=True, eq=False)
class Corpus:
    """An event table whose file names are relative to ``root``."""

    root: Path
    events: pd.DataFrame

    @classmethod
    def from_table(cls, path: Path | str) -> "Corpus":
        """Read a table, and check that its recordings exist."""
        corpus = cls(Path(path).parent, read_events(path))
        if "heard_onset" in corpus.events:
            raise InputError(
                f"{path} holds a project's labels, which cover only the parts that were heard."
            )
        if not corpus.files:
            raise InputError(f"The table {path} lists no recording.")
        for name in corpus.files:
            if not (corpus.root / name).is_file():
                raise InputError(
                    f"The recording {corpus.root / name}, listed in {path}, does not exist."
                )
        return corpus

    @property
    def files(self) -> list[str]:
        return list(self.events["filename"].unique())

    @property
    def classes(self) -> list[str]:
        return sorted(self.events["event_label"].dropna().unique())
