"""Run a detector over recordings of any length, and read events from its output."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from sedal_core.data.cache import Embedded
from sedal_core.data.events import event_table
from sedal_core.kernels.metrics import roll_to_events
from sedal_core.kernels.pooling import segment_means
from sedal_core.models.detector import Detector

_STRETCH = 30.0  # seconds scored in one sequence, context aside
_BATCH = 12_000  # frames scored at once


class Window(NamedTuple):
    """Frames to run together, and the part of the output to keep."""

    frames: Tensor
    keep: slice


class FrameOutput(NamedTuple):
    """Each is ``(T, C)``. A class is detected where its logit is positive."""

    logits: Tensor
    weights: Tensor


def windows_in_context(recording: Embedded, context: float) -> Iterator[Window]:
    """Consecutive stretches, each with ``context`` seconds on either side."""
    total = len(recording.frames)
    reach = math.ceil(min(context / recording.frame_step - 1e-6, total))
    size = total if reach == total else round(_STRETCH / recording.frame_step)
    for start in range(0, total, size):
        lead = min(start, reach)
        yield Window(
            recording.frames[start - lead : start + size + reach], slice(lead, lead + size)
        )


def _batched(windows: Sequence[Window]) -> Iterator[Sequence[Window]]:
    first = longest = 0
    for index, window in enumerate(windows):
        longest = max(longest, len(window.frames))
        if index > first and (index + 1 - first) * longest > _BATCH:
            yield windows[first:index]
            first, longest = index, len(window.frames)
    yield windows[first:]


@torch.no_grad()
def run_detector(detector: Detector, recordings: Sequence[Sequence[Window]]) -> list[FrameOutput]:
    """The output for each recording, given as its windows in order."""
    kept = []
    for batch in _batched([window for windows in recordings for window in windows]):
        frames = torch.nn.utils.rnn.pad_sequence([window.frames for window in batch])
        lengths = torch.tensor([len(window.frames) for window in batch])
        outputs = torch.stack(detector(detector.scale(frames).transpose(0, 1), lengths), dim=2)
        kept += [row[: len(w.frames)][w.keep] for row, w in zip(outputs, batch, strict=True)]
    parts = iter(kept)
    joined = (torch.cat([next(parts) for _ in windows]).unbind(1) for windows in recordings)
    return [FrameOutput(detector.decide(logits), weights) for logits, weights in joined]


def detected_events(
    recordings: Sequence[Embedded], outputs: Sequence[FrameOutput], classes: Sequence[str]
) -> pd.DataFrame:
    """Runs of frames with a positive logit, with their mean probability as ``confidence``."""
    found = {}
    for recording, output in zip(recordings, outputs, strict=True):
        events, step = roll_to_events(output.logits > 0), recording.frame_step
        confidence = segment_means(output.logits.sigmoid().T[..., None], events)[:, 0].tolist()
        found[recording.name] = sorted(
            (
                round(start * step, 6),
                round(min(stop * step, recording.duration), 6),
                classes[label],
                round(mean, 4),
            )
            for (label, start, stop), mean in zip(events.tolist(), confidence, strict=True)
        )
    return event_table(found, extra=["confidence"])
