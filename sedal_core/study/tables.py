"""``sedal simulate``: from two event tables to a learning curve on disk."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from sedal_core.data.cache import EmbeddingCache
from sedal_core.data.corpus import Corpus
from sedal_core.data.events import write_events
from sedal_core.data.files import written_whole
from sedal_core.learning.simulation import Task, check_budgets, simulate
from sedal_core.learning.systems import System, get_system
from sedal_core.models.encoders import load_encoder


def simulate_tables(
    train: Path,
    test: Path,
    out: Path,
    *,
    system: System | str = "sedal",
    budgets: Sequence[float] = (1, 2, 5, 10),
    seed: int = 0,
    batch: float = 0.5,
    encoder: str = "whisper",
    slow: int = 1,
    device: str | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Write ``curve.csv`` and ``events_BUDGET.tsv`` in ``out`` as each budget is reached.

    The detections name files as the test table does, so that the two can be scored together.
    """
    # Everything that can be refused is refused before the long embedding.
    system, budgets = get_system(system), check_budgets(budgets, batch)
    corpora = Corpus.from_table(train), Corpus.from_table(test)
    cache = EmbeddingCache(load_encoder(encoder, slow=slow, device=device))
    out.mkdir(parents=True, exist_ok=True)
    task, rows = Task.embed(*corpora, cache, progress=progress), []
    for point in simulate(
        task, system, budgets, seed=seed, batch=batch, device=device, progress=progress
    ):
        write_events(point.detections, out / f"events_{point.figures['budget_percent']:.12g}.tsv")
        rows.append(point.figures)
        with written_whole(out / "curve.csv") as scratch:
            pd.DataFrame(rows).to_csv(scratch, index=False)
    return pd.DataFrame(rows)
