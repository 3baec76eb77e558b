"""The theme that all figures share, learning curves, and class-wise figures."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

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
    "probe": ("linear probe", PALETTE[8]),
    "sedal": ("sedal", PALETTE[3]),
}
_AXIS_LABELS = {
    "error_rate": "Error rate in 1 s segments",
    "f_score": "F-score in 1 s segments",
    "event_f_score": "Event-based F-score",
    "event_share": "Share of answers with an event",
    "found_share": "Share of the pool's events heard",
    "spent_percent": "Labelled share of the pool's duration (%)",
    "answers": "Answers",
}
_SHARES = {
    "event_share": "answers_with_event / answers",
    "found_share": "events_found / events_in_pool",
}


def use_theme() -> None:
    sns.set_theme(
        style="ticks",
        palette=PALETTE,
        # Names of classes and systems are text, even with a dollar sign in them.
        rc={"figure.constrained_layout.use": True, "figure.dpi": 100, "text.parse_math": False},
    )


def styles(systems: Iterable[str]) -> dict[str, tuple[str, object]]:
    """Each system's label and colour. Those that are not ours get colours that ours lack."""
    own = iter(sns.color_palette(["#5e3c99", "#0b5d51", "#b8a400", "#c2185b", "#222222"], 64))
    return {name: _SYSTEMS.get(name) or (name, next(own)) for name in systems}


@contextmanager
def _panels(results: pd.DataFrame, height: float) -> Iterator[list[tuple[Axes, pd.DataFrame]]]:
    """A panel for each benchmark, over one legend."""
    groups = list(results.groupby("benchmark", sort=False))
    figure, (axes,) = plt.subplots(1, len(groups), figsize=(9, height), squeeze=False)
    yield [(ax, own) for ax, (_, own) in zip(axes, groups, strict=True)]
    for ax, (benchmark, _) in zip(axes, groups, strict=True):
        ax.set_title(str(benchmark))
        ax.grid(alpha=0.3)
    handles, labels = axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    sns.despine(figure)
    plt.show()


def plot_curves(
    results: pd.DataFrame,
    value: str = "error_rate",
    *,
    against: str = "spent_percent",
    top: float = 1.4,
) -> None:
    """Each system's mean over seeds against what was really spent. A band spans the seeds.

    The axis stops at ``top``: detecting nothing scores 1, and a run far above would flatten the rest.
    """
    if value in _SHARES:
        results = results.assign(**{value: results.eval(_SHARES[value])})
    with _panels(results, 4.3) as panels:
        for ax, own in panels:
            for name, (label, colour) in styles(results["system"].unique()).items():
                runs = own[own["system"] == name].groupby("budget_percent")
                spent, values = runs[against].mean(), runs[value]
                ax.fill_between(spent, values.min(), values.max(), color=colour, alpha=0.16, lw=0)
                ax.plot(spent, values.mean(), "o-", color=colour, label=label, markersize=3.5)
            ax.set(xscale="log", xlabel=_AXIS_LABELS[against])
            ax.xaxis.set_major_locator(
                LogLocator(subs=(1, 2, 5) if against != "answers" else (1, 3))
            )
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
            ax.xaxis.set_minor_locator(NullLocator())
            ax.set_ylim(0, min(top, 1.08 * own[value].max()) or 1)
        panels[0][0].set_ylabel(_AXIS_LABELS.get(value, value))


def class_scores(results: pd.DataFrame, kind: str = "f_score") -> pd.DataFrame:
    """The class-wise columns as rows, with the columns ``class`` and ``value``."""
    columns = [name for name in results if name.startswith(f"{kind}:")]
    kept = [name for name in results if ":" not in name]
    rows = results.melt(kept, columns, "class", "value").dropna(subset="value")
    return rows.assign(**{"class": rows["class"].str.removeprefix(f"{kind}:")})


def plot_classes(results: pd.DataFrame, budget: float = 5) -> None:
    """F for each class at the budget nearest to this one. A line spans the seeds."""
    nearest = min(results["budget_percent"].unique(), key=lambda other: abs(other - budget))
    rows = class_scores(results[results["budget_percent"] == nearest])
    look = styles(results["system"].unique())
    rows["system"] = [look[name][0] for name in rows["system"]]
    with _panels(rows, 2 + 0.3 * rows.groupby("benchmark")["class"].nunique().max()) as panels:
        for ax, own in panels:
            sns.barplot(
                own,
                x="value",
                y="class",
                hue="system",
                palette=dict(look.values()),
                errorbar=("pi", 100),
                err_kws={"linewidth": 1},
                saturation=1,
                ax=ax,
            )
            ax.set(xlabel=f"F-score at {nearest:g} %", ylabel="", xlim=(0, 1))
            ax.legend().remove()
