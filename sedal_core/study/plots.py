"""The theme that all figures share, and learning curves."""

from collections.abc import Iterable

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from IPython.display import Markdown, display
from matplotlib.ticker import NullLocator

PALETTE = sns.color_palette("colorblind")
_SYSTEMS = {
    "system1": ("System 1: random", PALETTE[7]),
    "system2": ("System 2: no context", PALETTE[5]),
    "system3": ("System 3: strong labels", PALETTE[2]),
    "system4": ("System 4: whole recordings", PALETTE[4]),
    "system5": ("System 5: mismatch-first", PALETTE[0]),
    "system6": ("System 6: uncertainty", PALETTE[1]),
    "system7": ("System 7: fixed 2 s", PALETTE[9]),
    "farthest": ("farthest-first", PALETTE[6]),
    "sedal": ("sedal", PALETTE[3]),
}
_AXIS_LABELS = {
    "error_rate": "Error rate in 1 s segments",
    "f_score": "F-score in 1 s segments",
    "event_share": "Share of answers that hold an event",
}


def use_theme() -> None:
    sns.set_theme(
        style="ticks",
        palette=PALETTE,
        rc={"figure.constrained_layout.use": True, "figure.dpi": 100},
    )


def say(*sentences: str) -> None:
    """Show sentences that were computed from a result."""
    display(Markdown(" ".join(sentences)))


def _styles(systems: Iterable[str]) -> dict[str, tuple[str, object]]:
    own = iter(sns.color_palette("Dark2", 64)[3:])
    return {name: _SYSTEMS.get(name) or (name, next(own)) for name in systems}


def plot_curves(results: pd.DataFrame, value: str = "error_rate") -> None:
    """Each system's mean over seeds against what was really spent. A band spans the seeds."""
    _, ax = plt.subplots(figsize=(8.5, 4.2))
    for name, (label, colour) in _styles(results["system"].unique()).items():
        runs = results[results["system"] == name].groupby("budget_percent")
        spent = runs["spent_percent"].mean()
        ax.fill_between(spent, runs[value].min(), runs[value].max(), color=colour, alpha=0.18, lw=0)
        ax.plot(spent, runs[value].mean(), "o-", color=colour, label=label, markersize=4)
    ax.set(
        xscale="log",
        xlabel="Labelled share of the pool's duration (%)",
        ylabel=_AXIS_LABELS.get(value, value),
    )
    budgets = sorted(results["budget_percent"].unique())
    ax.set_xticks(budgets, [f"{budget:g}" for budget in budgets], fontsize=9)
    ax.xaxis.set_minor_locator(NullLocator())
    # Detecting nothing scores 1, and a run far above that would flatten all the others.
    ax.set_ylim(0, min(1.5, 1.08 * results[value].max()) or 1)
    ax.grid(alpha=0.3)
    ax.legend(frameon=False)
    sns.despine(ax=ax)
    plt.show()
