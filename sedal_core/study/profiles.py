"""A profile is a set of defaults for the notebooks. Any one of them can be overridden."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

from sedal_core.data.benchmarks import Benchmark
from sedal_core.data.cache import EmbeddingCache
from sedal_core.errors import InputError
from sedal_core.learning.simulation import Task, check_budgets
from sedal_core.learning.systems import System, get_system
from sedal_core.learning.training import Recipe
from sedal_core.models.encoders import load_encoder

_RECIPE = {setting.name for setting in fields(Recipe)}


@dataclass(frozen=True)
class Profile:
    """The defaults here are those of ``standard``. Budgets and batches are in percent."""

    name: str
    benchmark: str = "rare"
    size: float = 1.0
    """How many recordings to mix, as a multiple of the benchmark's usual number."""
    encoder: str = "whisper"
    frame_step: float = 0.1
    seeds: int = 3
    budgets: tuple[float, ...] = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 20, 100)
    batch: float = 0.5
    late_batch: float = 2.5
    context: float = 2.0
    recipe: Recipe = field(default_factory=Recipe)

    def __post_init__(self) -> None:
        check_budgets(self.budgets, self.batch, self.late_batch)
        Benchmark.named(self.benchmark, size=self.size)
        if self.seeds < 1 or not self.context > 0:
            raise InputError("The number of seeds and the seconds of context must be above 0.")

    @classmethod
    def named(cls, name: str, /, **overrides: Any) -> "Profile":
        """One of ``PROFILES``, with any of its settings or its recipe's changed. None changes nothing."""
        if name not in PROFILES:
            raise InputError(f"There is no profile {name}: choose from {', '.join(PROFILES)}.")
        if unknown := overrides.keys() - SETTINGS:
            raise InputError(f"A profile has no setting {min(unknown)}.")
        given = {key: value for key, value in overrides.items() if value is not None}
        recipe = {key: given.pop(key) for key in given.keys() & _RECIPE}
        return replace(PROFILES[name], recipe=replace(PROFILES[name].recipe, **recipe), **given)

    def system(self, system: System | str) -> System:
        """A system with this profile's network and context. One that has no context keeps none."""
        system = get_system(system)
        return replace(system, recipe=self.recipe, context=system.context and self.context)

    def cache(self) -> EmbeddingCache:
        return EmbeddingCache(load_encoder(self.encoder, frame_step=self.frame_step))

    def data(self, seed: int = 0) -> Benchmark:
        """The benchmark for a seed. On ``dense``, each seed takes the next of the four folds."""
        return Benchmark.named(self.benchmark, size=self.size, fold=seed)

    def task(self, seed: int = 0, *, progress: bool = False) -> Task:
        """The pool and test set, mixed and embedded unless the cache has them."""
        cache = self.cache()
        train, test = (
            self.data(seed).corpus(split, progress=progress) for split in ("train", "test")
        )
        return Task.embed(train, test, cache, progress=progress)


SETTINGS = {setting.name for setting in fields(Profile)} - {"name", "recipe"} | _RECIPE

PROFILES = {
    "quick": Profile(
        "quick",
        benchmark="synthetic",
        seeds=2,
        budgets=(2, 4, 6, 8, 10, 20, 100),
        batch=2,
        late_batch=5,
    ),
    "standard": Profile("standard"),
    "paper": Profile(
        "paper",
        encoder="gated-cnn",
        frame_step=0.02,
        seeds=5,
        late_batch=0.5,
        context=math.inf,
        recipe=Recipe(hidden=256, layers=3, components=None, learning_rate=1e-3),
    ),
}
