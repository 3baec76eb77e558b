"""The seeded benchmarks: mixtures written to disk as WAV files and event tables."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from sedal_core.data.corpus import Corpus
from sedal_core.data.events import event_table, write_events
from sedal_core.data.files import cache_home, data_home, digest
from sedal_core.data.mixer import mix_dense, mix_rare
from sedal_core.data.sources import Sources, office_sources, rare_sources
from sedal_core.errors import InputError

SPLITS = ("train", "test", "tune", "validation")


@dataclass(frozen=True)
class Benchmark:
    """A recipe for mixtures. ``recordings`` counts those of each of ``SPLITS``."""

    name: str
    duration: float
    recordings: tuple[int, int, int, int]
    fold: int = 0

    @classmethod
    def named(cls, name: str, *, size: float = 1.0, fold: int = 0) -> "Benchmark":
        """One of ``BENCHMARKS``, with ``size`` times its usual number of recordings."""
        if name not in BENCHMARKS:
            raise InputError(f"There is no benchmark {name}: choose from {', '.join(BENCHMARKS)}.")
        if not 0 < size <= 100:
            raise InputError(f"The size of a benchmark must lie in (0, 100], not {size:g}.")
        a, b, c, d = (max(1, round(size * count)) for count in BENCHMARKS[name].recordings)
        return replace(BENCHMARKS[name], recordings=(a, b, c, d), fold=fold % 4 * (name == "dense"))

    def sources(self, split: str, sounds: Path) -> Sources:
        if self.name == "rare":
            return rare_sources(sounds, split)
        if self.name == "dense":
            return office_sources(sounds, split, self.fold)
        from sedal_core.data.synthesis import synthetic_sources

        return synthetic_sources(SPLITS.index(split))

    def mix(self, split: str, folder: Path, sounds: Path, *, progress: bool = False) -> Path:
        """Write ``split.tsv`` and ``split/*.wav`` in ``folder``. The table comes last."""
        import soundfile

        sources, index = self.sources(split, sounds), SPLITS.index(split)
        mixer = mix_dense if self.name == "dense" else mix_rare
        (folder / split).mkdir(parents=True, exist_ok=True)
        events = {}
        for number in tqdm(range(self.recordings[index]), f"Mixing {split}", disable=not progress):
            # A generator for each recording makes a small benchmark the start of a large one.
            rng = np.random.default_rng([self.fold, index, number])
            name = f"{split}/{split}_{number:04d}.wav"
            waveform, events[name] = mixer(sources, rng, self.duration)
            soundfile.write(folder / name, waveform, sources.sample_rate, subtype="PCM_16")
        write_events(event_table(events), folder / f"{split}.tsv")
        return folder / f"{split}.tsv"

    def corpus(self, split: str, *, progress: bool = False) -> Corpus:
        """One split, mixed into the cache on first use from the ``sounds`` in the data folder."""
        sounds = data_home() / "sounds"
        clips = [] if self.name == "synthetic" else sorted(sounds.rglob("*.*"))
        listing = [(clip.name, clip.stat().st_size) for clip in clips]
        folder = (
            cache_home() / "mixtures" / f"{self.name}-{digest(repr(self), listing, _VERSION)[:12]}"
        )
        if not (folder / f"{split}.tsv").exists():
            self.mix(split, folder, sounds, progress=progress)
        return Corpus.from_table(folder / f"{split}.tsv")


_VERSION = 1  # raise it when the mixer or its sounds change, so that old mixtures are not reused

BENCHMARKS = {
    "rare": Benchmark("rare", 30.0, (600, 300, 400, 200)),
    "dense": Benchmark("dense", 60.0, (100, 30, 40, 15)),
    "synthetic": Benchmark("synthetic", 20.0, (150, 60, 150, 60)),
}
