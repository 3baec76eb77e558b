"""Frames and segments with their backgrounds taken away, for the detector and for the sampler."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sedal_core.data.cache import Embedded
from sedal_core.kernels.background import without_background
from sedal_core.learning.recipe import Recipe
from sedal_core.learning.segmentation import MEAN, Segments
from sedal_core.models.detector import Detector
from sedal_core.models.scaling import Scaling

_STRETCH = 30.0  # seconds that are taken to share one background
_SAMPLE = 20_000  # frames or segments that a scaling is fitted on
_POINT_COMPONENTS = 64
_LARGEST = 6e4  # that float16 holds


def _stretches(recording: Embedded, usual: Tensor, share: float) -> Iterator[Tensor]:
    return without_background(
        recording.frames, round(_STRETCH / recording.frame_step), usual, share
    )


def fit_scaling(recordings: Sequence[Embedded], recipe: Recipe) -> Scaling:
    """The recipe's scaling, from frames spread evenly over the pool."""
    stride = math.ceil(sum(len(recording.frames) for recording in recordings) / _SAMPLE)
    sample = torch.cat([r.frames[i % stride :: stride] for i, r in enumerate(recordings)])
    usual = None
    if recipe.background:
        usual = sample[::10].float().median(dim=0).values
        parts = (part for r in recordings for part in _stretches(r, usual, recipe.background))
        sample = torch.cat([part[i % stride :: stride].clone() for i, part in enumerate(parts)])
    scaling = Scaling.fit(sample, recipe.components, whitening=recipe.whitening, level=recipe.level)
    return scaling._replace(usual=usual, background=recipe.background)


def prepared(detector: Detector, recordings: Sequence[Embedded]) -> list[Embedded]:
    """The recordings as this detector hears them: as they are, or without background and scaled.

    New frames are mapped from a temporary file, so that a pool of any size fits in memory.
    """
    if detector.usual is None or not recordings:
        return list(recordings)
    with tempfile.TemporaryFile() as file:
        for recording in recordings:
            for part in _stretches(recording, detector.usual, detector.background):
                scaled = (part - detector.mean) @ detector.matrix
                file.write(scaled.clamp(-_LARGEST, _LARGEST).to("cpu", torch.float16).numpy().data)
        file.flush()
        frames = torch.from_numpy(np.memmap(file, np.float16, "c")).view(
            -1, detector.matrix.shape[1]
        )
    parts = frames.split([len(recording.frames) for recording in recordings])
    return [replace(r, frames=part) for r, part in zip(recordings, parts, strict=True)]


def foreground_means(segments: Segments, means: Tensor) -> Tensor:
    """``(N, D)``: how each segment differs from those around it. Plain background lies near 0."""
    usual, size = means[:: len(means) // 2000 + 1].median(dim=0).values, round(_STRETCH / MEAN)
    own = (means[segments.of(recording.name)] for recording in segments.recordings)
    return torch.cat([part for rows in own for part in without_background(rows, size, usual)])


def foreground_points(segments: Segments, means: Tensor) -> Tensor:
    """``(N, D')``: their main components, half whitened, so that no one kind of sound rules."""
    points = foreground_means(segments, means)
    sample = points[:: math.ceil(len(points) / _SAMPLE)]
    return points @ Scaling.fit(sample, _POINT_COMPONENTS).matrix.to(points)
