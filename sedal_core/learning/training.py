"""The one training recipe: from scratch, with Adam, keeping the best weights on validation."""

import copy
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sedal_core.data.cache import Embedded
from sedal_core.errors import InputError
from sedal_core.learning.answers import Answer
from sedal_core.learning.examples import Examples, pieces
from sedal_core.models.detector import Detector


@dataclass(frozen=True)
class Recipe:
    """The detector's size, and how it is trained. The defaults are sized for two cores."""

    hidden: int = 32
    layers: int = 1
    components: int | None = 256
    """Principal components of the embeddings that the detector is given. None gives it all."""
    minibatch: int = 32
    learning_rate: float = 7e-3
    dropout: float = 0.6
    """The share of input dimensions hidden from each training example."""
    least_steps: int = 200
    epochs: float = 8.0
    """Passes over the training labels, once they come to more than ``least_steps``."""
    first_check: float = 0.6
    """The share of the steps before the first check.

    A half-trained model hedges, which suits the event-rich validation labels but puts plain
    background near the threshold, where it gives false alarms by the hundred.
    """
    checks: int = 5
    """How many times the validation loss is measured."""
    validation: float = 1 / 3
    """The chance that an answer is held out."""

    def __post_init__(self) -> None:
        if min(self.hidden, self.layers, self.minibatch, self.least_steps, self.checks) < 1:
            raise InputError("A recipe needs at least 1 unit, layer, example, step and check.")


def seed_for(*parts: object) -> int:
    """A seed that depends on these values alone, not on what was drawn before."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


def split_answers(
    answers: Sequence[Answer], share: float, seed: int
) -> tuple[list[Answer], list[Answer]]:
    """Training and validation answers. A span's side depends on the span and seed alone."""
    training: list[Answer] = []
    validation: list[Answer] = []
    for answer in answers:
        name, onset, _ = answer.span
        held_out = seed_for(seed, name, round(onset * 1000)) < share * 2**56
        (validation if held_out else training).append(answer)
    # Nothing could be learnt of a class whose every example was held out, so those are lent back.
    taught = {item for answer in training for item in answer.labels.items()}
    lent = [answer for answer in validation if not taught.issuperset(answer.labels.items())]
    return training + lent, [
        answer for answer in validation if taught.issuperset(answer.labels.items())
    ]


def _batches(count: int, size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Endless shuffled passes, in batches of nearly equal size."""
    while True:
        yield from torch.randperm(count, generator=generator).tensor_split(math.ceil(count / size))


def train(
    detector: Detector,
    answers: Sequence[Answer],
    recordings: Mapping[str, Embedded],
    classes: Sequence[str],
    *,
    recipe: Recipe,
    context: float,
    seed: int,
) -> None:
    """Train the detector in place."""
    parts = [piece for answer in answers if answer.labels for piece in pieces(answer)]
    training, validation = (
        Examples(side, recordings, classes, detector, context) if side else None
        for side in split_answers(parts, recipe.validation, seed)
    )
    if training is None:
        return
    generator = torch.Generator().manual_seed(seed_for(seed, "batches", len(parts)))
    optimiser = torch.optim.Adam(detector.parameters(), recipe.learning_rate, fused=True)
    steps = max(recipe.least_steps, math.ceil(recipe.epochs * len(training) / recipe.minibatch))
    checks = torch.linspace(steps, recipe.first_check * steps, recipe.checks).ceil().tolist()
    batches = _batches(len(training), recipe.minibatch, generator)
    history: list[float] = []
    best = None
    for step, batch in zip(range(1, steps + 1), batches, strict=False):
        shown = (
            torch.rand(len(batch), 1, detector.matrix.shape[1], generator=generator)
            >= recipe.dropout
        )
        optimiser.zero_grad()
        training.loss(detector, batch, shown.to(detector.matrix) / (1 - recipe.dropout)).backward()
        torch.nn.utils.clip_grad_norm_(detector.parameters(), 1.0, foreach=False)
        optimiser.step()
        if validation is not None and step in checks:
            with torch.no_grad():
                chunks = torch.arange(len(validation)).split(4 * recipe.minibatch)
                history.append(float(sum(validation.loss(detector, chunk) for chunk in chunks)))
            if history[-1] == min(history):
                best = copy.deepcopy(detector.state_dict())
    if best is not None:
        detector.load_state_dict(best)
