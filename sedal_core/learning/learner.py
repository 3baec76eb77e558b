"""The one active learner (Zhao, Fig. 1). It knows frames and answers, and never ground truth."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import torch

from sedal_core.data.cache import Embedded
from sedal_core.errors import InputError
from sedal_core.kernels.device import one_thread, pick_device
from sedal_core.kernels.pooling import attention_logits, segment_means
from sedal_core.kernels.sampling import SegmentPool
from sedal_core.learning.answers import Answer, Span
from sedal_core.learning.foreground import fit_scaling, foreground_points, prepared
from sedal_core.learning.inference import (
    FrameOutput,
    Window,
    detected_events,
    run_detector,
    windows_in_context,
)
from sedal_core.learning.samplers import Query, Sampler, Scores
from sedal_core.learning.segmentation import Segments
from sedal_core.learning.systems import System, get_system
from sedal_core.learning.training import seed_for, train
from sedal_core.models.detector import Detector, Probe, RecurrentDetector
from sedal_core.models.recurrent import SMALL


class ActiveLearner:
    """Proposes spans, takes answers, and detects. It retrains when a newer model is needed.

    What it does depends on the recordings, the seed and the answers so far, not on which of its
    methods were called in between.
    """

    def __init__(
        self,
        recordings: Sequence[Embedded],
        classes: Sequence[str],
        system: System | str = "sedal",
        *,
        seed: int = 0,
        device: torch.device | str | None = None,
    ) -> None:
        if not recordings or len({recording.name for recording in recordings}) < len(recordings):
            raise InputError(
                "The pool needs at least one recording, and a different name for each."
            )
        self.system, self.seed, self.device = get_system(system), seed, pick_device(device)
        self.segments = Segments(recordings, self.system.segmenter, self.device)
        self.duration = sum(recording.duration for recording in recordings)
        self._embedded = self._as_heard(self.segments)
        self._scaling = fit_scaling(self._embedded, self.system.recipe)
        self._heard = prepared(self._untrained(1).to(self.device), self._embedded)
        self.means = self._points = self.segments.means()
        if self.system.points == "foreground":
            self._points = foreground_points(self.segments, self.means)
        self.reset(classes)

    def _as_heard(self, segments: Segments) -> list[Embedded]:
        is_alone = self.system.context == 0 and self.system.recipe.head is not Probe
        return segments.cut_apart() if is_alone else segments.recordings

    def _untrained(self, classes: int) -> Detector:
        return self.system.recipe.detector(self._scaling, classes, self._embedded[0].frame_step)

    def reset(self, classes: Sequence[str]) -> None:
        """Forget every answer, and go on with these classes."""
        if not classes:
            raise InputError("There is no class to learn: the labels name none.")
        self.classes = list(classes)
        self.answers: list[Answer] = []
        self.pool = SegmentPool(self._points)
        self._labels = torch.zeros(len(self.segments), len(classes), dtype=torch.bool)
        self._detector: Detector | None = None
        self._outputs: list[FrameOutput] | None = None

    def propose(
        self, count: int | None = None, *, seconds: float = math.inf, sampler: Sampler | None = None
    ) -> list[Span]:
        """The next spans, best first: ``count`` of them, or up to the one that reaches ``seconds``."""
        available = self.pool.available.cpu().numpy()
        durations = self.segments.offsets - self.segments.onsets
        enough = int(np.searchsorted(np.sort(durations[available]).cumsum(), seconds - 1e-6)) + 1
        count = min(enough, int(available.sum()), enough if count is None else count)
        if count <= 0 or seconds <= 1e-6:
            return []
        generator = torch.Generator().manual_seed(seed_for(self.seed, "sampler", len(self.answers)))
        chosen = (sampler or self.system.sampler)(Query(self.pool, generator, self.scores), count)
        picks = torch.as_tensor(chosen).flatten().tolist()[:count]
        valid = {i for i in picks if type(i) is int and 0 <= i < len(available) and available[i]}
        if not picks or len(valid) < len(picks):
            raise InputError("A sampler must return the indices of available segments, each once.")
        last = np.searchsorted(durations[picks].cumsum(), seconds - 1e-6)
        return [self.segments[index] for index in picks[: last + 1]]

    def teach(self, answers: Iterable[Answer]) -> None:
        """Take answers. Their spans need not be ones that were proposed."""
        answers = list(answers)
        if unknown := {label for answer in answers for label in answer.labels} - set(self.classes):
            raise InputError(f"The label {min(unknown)} is not one of the classes.")
        annotated = []
        for answer, indices in [(answer, self.segments.under(answer.span)) for answer in answers]:
            self.pool.available[indices] = False
            parts = answer.split(self.segments[index] for index in indices)
            for index, part in zip(indices if answer.labels else (), parts, strict=False):
                self._labels[index] |= torch.tensor(
                    [part.labels.get(c, False) for c in self.classes]
                )
                annotated.append(index)
        unique = torch.tensor(annotated, dtype=torch.long).unique()
        self.pool.annotate(unique, self._labels[unique])
        self.answers += answers
        if answers:
            self._detector = self._outputs = None

    def detector(self) -> Detector:
        """The detector trained on the answers so far."""
        if self._detector is None:
            recipe, detector = self.system.recipe, self._untrained(len(self.classes))
            detector.initialise(torch.Generator().manual_seed(seed_for(self.seed, "weights")))
            with one_thread(recipe.head is not RecurrentDetector or recipe.hidden <= SMALL):
                train(
                    detector.to(self.device),
                    self.answers,
                    {recording.name: recording for recording in self._heard},
                    self.classes,
                    recipe=recipe,
                    context=self.system.context,
                    seed=self.seed,
                )
            self._detector = detector
        return self._detector

    def adopt(self, detector: Detector) -> None:
        """Use a detector that was trained on these answers before, until there are more."""
        self._detector, self._outputs = detector.to(self.device), None

    def pool_outputs(self) -> list[FrameOutput]:
        """The detector's output for every frame of the pool."""
        if self._outputs is None:
            detector = self.detector()
            # An adopted detector may have been scaled on another pool.
            is_own = torch.equal(detector.mean.cpu(), self._scaling.mean)
            heard = self._heard if is_own else prepared(detector, self._embedded)
            self._outputs = self._run(heard, self.segments)
        return self._outputs

    def scores(self) -> Scores:
        """What the detector makes of each segment of the pool."""
        logits, weights = (torch.cat(part)[None] for part in zip(*self.pool_outputs(), strict=True))
        lengths = (self.segments.rows[:, 2] - self.segments.rows[:, 1]).to(self.device)
        stops = lengths.cumsum(0)
        rows = torch.stack([0 * stops, stops - lengths, stops], dim=1)
        predicted = segment_means((logits > 0).float(), rows) > 0
        return Scores(predicted, attention_logits(logits, weights, rows).sigmoid())

    def frame_outputs(self, recordings: Sequence[Embedded]) -> list[FrameOutput]:
        """The detector's output for every frame of these recordings."""
        if self.system.context > 0:
            return self._run(prepared(self.detector(), recordings), None)
        segments = Segments(recordings, self.system.segmenter, self.device)
        return self._run(prepared(self.detector(), self._as_heard(segments)), segments)

    def detect(self, recordings: Sequence[Embedded]) -> pd.DataFrame:
        """An event table for these recordings."""
        return detected_events(recordings, self.frame_outputs(recordings), self.classes)

    def _run(self, recordings: Sequence[Embedded], segments: Segments | None) -> list[FrameOutput]:
        """Score recordings with the context that the detector was trained with."""
        if self.system.context > 0 or segments is None:
            windows = [list(windows_in_context(r, self.system.context)) for r in recordings]
        else:
            windows = [
                [
                    Window(r.frames[a:b], slice(None))
                    for _, a, b in segments.rows[segments.of(r.name)].tolist()
                ]
                for r in recordings
            ]
        return run_detector(self.detector(), windows)
