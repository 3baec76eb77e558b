"""A project's detector on disk, as safetensors: numbers only, so loading it runs no code."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import safetensors
import safetensors.torch

from sedal_core.data.cache import Embedded, EmbeddingCache
from sedal_core.data.files import digest, written_whole
from sedal_core.errors import InputError
from sedal_core.kernels.device import pick_device
from sedal_core.labelling.recordings import Notify
from sedal_core.labelling.store import Store
from sedal_core.learning.answers import Answer
from sedal_core.learning.foreground import prepared
from sedal_core.learning.inference import (
    FrameOutput,
    detected_events,
    run_detector,
    windows_in_context,
)
from sedal_core.learning.learner import ActiveLearner
from sedal_core.learning.recipe import Recipe
from sedal_core.learning.systems import System, get_system
from sedal_core.models.detector import Detector
from sedal_core.models.scaling import Scaling

# The first release stored System 5's detector, under this text. It is used until the labels change.
_FIRST_RECIPE = (
    "Recipe(hidden=32, layers=1, components=256, minibatch=32, learning_rate=0.007, dropout=0.6,"
    " least_steps=200, epochs=8.0, first_check=0.6, checks=5, validation=0.3333333333333333)"
)


class ModelFile:
    """The detector for the labels of one moment. A file trained on anything else counts as absent.

    Attributes:
        answers: what the learner is told. Audit answers are blank here, so that their spans are
            neither trained on nor asked again.
        learnable: the classes that have both an example and a counter-example.
    """

    def __init__(
        self, path: Path, store: Store, cache: EmbeddingCache, usable: set[str], seed: int
    ) -> None:
        self.path, self._system = path, get_system("sedal")
        labels = [label for label in store.labels() if label.answer.span.recording in usable]
        self.classes = list(store.classes().values())
        self.answers = [
            Answer(label.answer.span, {}) if label.source == "audit" else label.answer
            for label in labels
        ]
        self.taught = [answer for answer in self.answers if answer.labels]
        self.positive = {name for a in self.taught for name, present in a.labels.items() if present}
        negative = {name for a in self.taught for name in a.labels if _has_absence(a, name)}
        self.learnable = [name for name in self.classes if name in self.positive & negative]
        ids = [
            label.id for label, answer in zip(labels, self.answers, strict=True) if answer.labels
        ]
        self.key, self._first_key = (
            digest(ids, len(self.classes), cache.entry("").name, recipe, seed)
            for recipe in (repr(self._system.recipe), _FIRST_RECIPE)
        )
        self._frame_step = cache.encoder.frame_step

    def check_learnable(self, notify: Notify) -> None:
        """A class with examples alone would be found everywhere, so it is left out, and said to be."""
        lacks = [
            f"{name} has no label that says where it is {'absent' if name in self.positive else 'present'}"
            for name in self.classes
            if name not in self.learnable
        ]
        if not self.learnable:
            raise InputError(
                f"Nothing can be detected yet ({'; '.join(lacks[:3])}): label some segments, or import"
                " fully annotated files as complete."
            )
        for lack in lacks:
            notify(f"Not detected yet: {lack}.")

    def load(self) -> Detector | None:
        recipes = {self.key: self._system.recipe, self._first_key: Recipe()}
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                if (recipe := recipes.get((file.metadata() or {}).get("key", ""))) is None:
                    return None
                state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (FileNotFoundError, safetensors.SafetensorError):
            return None
        scaling = Scaling(state["mean"], state["matrix"], recipe.background, state.get("usual"))
        detector = recipe.detector(scaling, len(self.classes), self._frame_step)
        detector.load_state_dict(state)
        return detector.to(pick_device())

    def teach(self, learner: ActiveLearner) -> None:
        learner.reset(self.classes)
        learner.teach(self.answers)

    def train(self, learner: ActiveLearner) -> Detector:
        """Teach the learner, and save what it learns."""
        self.teach(learner)
        detector = learner.detector()
        state = {
            name: value.cpu().contiguous().clone() for name, value in detector.state_dict().items()
        }
        with written_whole(self.path) as scratch:
            metadata = {"key": self.key, "classes": json.dumps(self.classes)}
            scratch.write_bytes(safetensors.torch.save(state, metadata))
        return detector

    def events(
        self, recordings: Sequence[Embedded], outputs: Sequence[FrameOutput]
    ) -> pd.DataFrame:
        """The events of the learnable classes."""
        columns = [self.classes.index(name) for name in self.learnable]
        kept = [FrameOutput(logits[:, columns], weights[:, columns]) for logits, weights in outputs]
        return detected_events(recordings, kept, self.learnable)

    def detect(self, detector: Detector, recordings: Sequence[Embedded]) -> pd.DataFrame:
        # More context than the frame network needs does not change its output.
        windows = [
            list(windows_in_context(r, System.context)) for r in prepared(detector, recordings)
        ]
        return self.events(recordings, run_detector(detector, windows))


def _has_absence(answer: Answer, name: str) -> bool:
    """Is the class said to be absent from the span, or from half a second of it outside its events."""
    if not answer.is_strong(name):
        return not answer.labels[name]
    marked = sum(event.offset - event.onset for event in answer.events or () if event.label == name)
    return not marked or answer.span.duration - marked > 0.5
