"""Compare Whisper's layers, frame step and block length on validation mixtures.

The pools and their validation sets are mixed from training sources alone. Each variant runs
System 5, and the table gives the mean error rate over budgets and seeds, then each seed's.
"""

from dataclasses import replace

import numpy as np
import torch
from joblib import Parallel, delayed
from torch import Tensor

from sedal_core import Benchmark, EmbeddingCache, Task, WhisperEncoder, simulate
from sedal_core.data.cache import Embedded
from sedal_core.kernels.features import pool_frames

# (layers, frame step, block)
VARIANTS = [
    ((4, 5, 6), 0.1, 10),
    ((4, 5, 6), 0.1, 30),
    ((4, 5, 6), 0.2, 10),
    ((4, 5, 6), 0.04, 10),
    ((2, 3, 4), 0.1, 10),
    ((3, 4, 5), 0.1, 10),
    ((2, 3, 4, 5, 6), 0.1, 10),
    ((6,), 0.1, 10),
]
BUDGETS = {"rare": (1.5, 3, 4.5), "dense": (5, 10)}  # in percent; one batch each
SEEDS = range(3)


class AllLayers(WhisperEncoder):
    """Every layer side by side, so that one pass over the audio serves all variants."""

    def __init__(self, block: int) -> None:
        finest = min(step for _, step, length in VARIANTS if length == block)
        super().__init__(layers=range(1, 7), frame_step=0.1 if finest == 0.1 else 0.02, block=block)

    @property
    def key(self) -> str:
        return super().key + " side by side"

    def __call__(self, waveform: Tensor) -> Tensor:
        states = torch.cat(self.hidden_states(waveform), dim=-1)
        return pool_frames(states, round(self.frame_step / 0.02))


def embedded(name: str, block: int) -> Task:
    corpora = [Benchmark.named(name).corpus(split) for split in ("tune", "validation")]
    return Task.embed(*corpora, EmbeddingCache(AllLayers(block)))


def error_rates(name: str, layers: tuple[int, ...], step: float, block: int) -> str:
    def narrowed(recording: Embedded) -> Embedded:
        chosen = recording.frames.unflatten(1, (6, -1))[:, [layer - 1 for layer in layers]]
        frames = pool_frames(chosen.float().mean(dim=1), round(step / recording.frame_step))
        return replace(recording, frames=frames.half(), frame_step=step)

    task = embedded(name, block)
    task = replace(task, pool=list(map(narrowed, task.pool)), test=list(map(narrowed, task.test)))
    budgets = BUDGETS[name]
    runs = [simulate(task, "system5", budgets, seed=seed, batch=budgets[0]) for seed in SEEDS]
    rates = np.array([[point.figures["error_rate"] for point in run] for run in runs])
    return f"{rates.mean():.2f} ({', '.join(f'{rate:.2f}' for rate in rates.mean(axis=1))})"


if __name__ == "__main__":
    for name in BUDGETS:
        for block in {block for _, _, block in VARIANTS}:
            embedded(name, block)
    jobs = (delayed(error_rates)(name, *variant) for variant in VARIANTS for name in BUDGETS)
    results = Parallel(2, return_as="generator")(jobs)
    print("| Layers | Frame step | Block | rare | dense |\n|---|---|---|---|---|")
    for layers, step, block in VARIANTS:
        cells = [
            ", ".join(map(str, layers)),
            f"{step} s",
            f"{block} s",
            next(results),
            next(results),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
