"""How many answers until ten events are found, at one event an hour: python benchmarks/rarity.py

Each seed mixes its own 20 h pool like ``rare``, from training sources. It wants a GPU.
"""

import numpy as np
import soxr
import torch

from sedal_core import ActiveLearner, Encoder, SimulatedAnnotator, WhisperEncoder
from sedal_core.data.cache import Embedded
from sedal_core.data.events import event_table
from sedal_core.data.files import data_home
from sedal_core.data.mixer import mix_rare
from sedal_core.data.sources import Sources, rare_sources

BATCH, MOST_ANSWERS, WANTED = 50, 2000, 10


def race(sources: Sources, encoder: Encoder, seed: int, hours: int = 20) -> None:
    rng, pool, events = np.random.default_rng(seed), [], {}
    holders = set(rng.choice(120 * hours, hours, replace=False).tolist())
    while len(pool) < 120 * hours:
        waveform, own = mix_rare(sources, rng)
        if bool(own) == (len(pool) in holders):
            sound = soxr.resample(waveform, sources.sample_rate, encoder.sample_rate)
            frames = encoder(torch.from_numpy(sound).float().view(3, -1)).flatten(0, 1)
            events[str(len(pool))] = own
            pool.append(Embedded(str(len(pool)), frames.half().cpu(), 0.1, 30.0))
    classes = sorted(sources.targets)
    annotator = SimulatedAnnotator(event_table(events), classes)
    for system in ("sedal", "system5"):
        learner, found, asked = ActiveLearner(pool, classes, system, seed=seed), set(), 0
        while len(found) < WANTED and asked < MOST_ANSWERS:
            answers = [annotator(span) for span in learner.propose(BATCH)]
            learner.teach(answers)
            for answer in answers:
                asked += len(found) < WANTED
                found |= {answer.span.recording} if any(answer.labels.values()) else set()
        print(
            f"Seed {seed}, {system}: {min(len(found), WANTED)} events after {asked} answers",
            flush=True,
        )


if __name__ == "__main__":
    clips = rare_sources(data_home() / "sounds", "train")
    for number in range(5):
        race(clips, WhisperEncoder(), number)
