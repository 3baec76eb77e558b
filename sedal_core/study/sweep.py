"""Run several systems on the same seeds, and sum up their curves."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from joblib import Parallel, cpu_count, delayed
from tqdm.auto import tqdm

from sedal_core.kernels.device import one_thread, pick_device
from sedal_core.learning.samplers import at_random
from sedal_core.learning.simulation import simulate
from sedal_core.learning.systems import System
from sedal_core.study.profiles import Profile

_MOST_WORKERS = 8  # each holds a pool in memory


def _curve(
    profile: Profile, system: System, budgets: Sequence[float], seed: int
) -> list[dict[str, object]]:
    # One thread a run keeps the result the same on any number of cores.
    with one_thread():
        points = simulate(
            profile.task(seed),
            system,
            budgets,
            seed=seed,
            batch=profile.batch,
            late_batch=profile.late_batch,
        )
        return [point.figures for point in points]


def compare(profile: Profile, systems: Sequence[System | str]) -> pd.DataFrame:
    """One row for each system, seed and budget, with the columns of ``curve.csv``.

    With every label given the sampler no longer matters, so systems that differ in nothing else
    share one run at 100 %.
    """
    partial = tuple(budget for budget in profile.budgets if budget < 100)
    names: dict[tuple[System, tuple[float, ...], int], list[str]] = {}
    for system in map(profile.system, systems):
        for seed in range(profile.seeds):
            if partial:
                names.setdefault((system, partial, seed), []).append(system.name)
            if 100 in profile.budgets:
                shared = replace(system, name="", sampler=at_random)
                names.setdefault((shared, (100,), seed), []).append(system.name)
    for seed in {profile.data(seed): seed for seed in range(profile.seeds)}.values():
        profile.task(seed, progress=True)  # fills the cache once, before the workers need it
    workers = min(cpu_count(), len(names), _MOST_WORKERS) if pick_device().type == "cpu" else 1
    curves = Parallel(workers, return_as="generator")(
        delayed(_curve)(profile, *run) for run in names
    )
    rows = [
        row | {"system": name}
        for curve, sharing in zip(tqdm(curves, "Runs", len(names)), names.values(), strict=True)
        for name in sharing
        for row in curve
    ]
    return pd.DataFrame(rows)


def by_budget(results: pd.DataFrame, value: str = "error_rate") -> pd.DataFrame:
    """The mean over seeds: a row for each budget, and a column for each system."""
    return results.pivot_table(value, "budget_percent", "system", sort=False).sort_index()


def budget_to_reach(results: pd.DataFrame, system: str, error_rate: float) -> float | None:
    """The least budget tried at which a system's mean error rate is this or lower."""
    curve = by_budget(results)[system]
    reached = curve.index[curve <= error_rate]
    return float(reached[0]) if len(reached) else None
