"""Score one event table against another, on sed_eval's grid and with its rounding."""

import numpy as np
import pandas as pd
import torch

from sedal_core.data.events import COLUMNS
from sedal_core.errors import InputError
from sedal_core.kernels.metrics import Counts, events_to_roll, segment_counts


def evaluate(reference: pd.DataFrame, estimate: pd.DataFrame, *, resolution: float = 1.0) -> Counts:
    """Segment-based counts over all files, with the classes of both tables in sorted order.

    An event is active from ``floor(onset / resolution)`` to ``ceil(offset / resolution)``.
    """
    if strangers := set(estimate["filename"]) - set(reference["filename"]):
        raise InputError(
            f"The detections name {min(strangers)}, which the reference does not list."
        )
    tables = [table[COLUMNS].dropna() for table in (reference, estimate)]
    both = pd.concat(tables)
    file, names = pd.factorize(both["filename"])
    label, classes = pd.factorize(both["event_label"], sort=True)
    start = np.floor(both["onset"].to_numpy(float) / resolution).astype(np.int64)
    stop = np.ceil(both["offset"].to_numpy(float) / resolution).astype(np.int64)
    if (start < 0).any() or (stop < start).any():
        raise InputError("An event has a negative onset, or an offset before its onset.")
    # The files are laid end to end, each as long as its last event.
    lengths = np.zeros(len(names), np.int64)
    np.maximum.at(lengths, file, stop)
    shift = (lengths.cumsum() - lengths)[file]
    events = torch.from_numpy(np.stack([label, start + shift, stop + shift], axis=1))
    parts = events.split([len(table) for table in tables])
    return segment_counts(
        *(events_to_roll(part, int(lengths.sum()), len(classes)) for part in parts)
    )
