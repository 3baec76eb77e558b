"""How well projects learn ``rare``, beside the simulation: python benchmarks/projects.py FOLDER

FOLDER keeps the embeddings between runs.
"""

import shutil
import sys
import time
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from sedal_core import Benchmark, Project, Session, evaluate, simulate, write_events
from sedal_core.data.events import events_by_file
from sedal_core.study.profiles import Profile

ANSWERS, PACE = 300, 0.4  # seconds an answer: faster than a person, and with no wait for training
TRAIN, TEST = (Benchmark.named("rare").corpus(split) for split in ("train", "test"))


def new_project(home: Path, name: str, **options: object) -> Project:
    shutil.rmtree(home / name, ignore_errors=True)
    shutil.copytree(
        home / "embedded/cache",
        home / name / "cache",
        copy_function=lambda a, b: Path(b).hardlink_to(a),
    )
    return Project.create(
        home / name, TRAIN.root / "train", TRAIN.classes, notify=lambda _: None, **options
    )


def error_rate(project: Project) -> float:
    found = project.detect(TEST.root / "test")
    found["filename"] = [Path(name).relative_to(TEST.root).as_posix() for name in found.filename]
    return evaluate(TEST.events, found).error_rate


def scripted(home: Path, seed: int) -> dict:
    project, truth = new_project(home, f"scripted{seed}"), events_by_file(TRAIN.events)
    project.change(seed=seed)
    session = Session(project)
    session.wait()
    for _ in range(ANSWERS):
        span = session.question.span
        name = session.recordings[span.recording].path.relative_to(TRAIN.root).as_posix()
        session.answer([event.label for event in truth[name] if span.holds(event)])
        time.sleep(PACE)
    session.wait()
    budget = (
        100 * project.store.tally().minutes / (sum(r.duration for r in project.recordings) / 60)
    )
    (point,) = simulate(Profile.named("standard").task(), "sedal", [budget], seed=seed)
    simulated = point.figures["error_rate"]
    return {
        "run": f"{ANSWERS} answers",
        "seed": seed,
        "budget": budget,
        "project": error_rate(project),
        "simulate": simulated,
    }


def imported(home: Path, seed: int) -> dict:
    table = home / f"first160_{seed}.tsv"
    write_events(TRAIN.events[TRAIN.events.filename.isin(TRAIN.files[:160])], table)
    project = new_project(home, f"imported{seed}", labels=table, complete=True)
    project.change(seed=seed)
    return {"run": "160 complete files", "seed": seed, "project": error_rate(project)}


if __name__ == "__main__":
    home = Path(sys.argv[1]).absolute()
    Project.create(
        home / "embedded", [TRAIN.root / "train", TEST.root / "test"], TRAIN.classes, progress=True
    )
    rows = Parallel(2)(
        delayed(run)(home, seed) for run in (scripted, imported) for seed in range(3)
    )
    print(pd.DataFrame(rows).round(2).to_string(index=False))
