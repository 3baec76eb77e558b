"""sedal beside its peers, in one run: python benchmarks/speed.py [embedding gru selection]

Needs the ``benchmarks`` extra. Each figure is the median of several runs, after one to warm up.
"""

import copy
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from timing import DEVICE, race

from sedal_core import EmbeddingCache, Recipe, SegmentPool, WhisperEncoder
from sedal_core.models.recurrent import BiGRU


def embedding(duration: int) -> None:
    """From a 44.1 kHz WAV file to frames. Ours also hashes the file and writes the cache."""
    from transformers import WhisperFeatureExtractor, WhisperModel

    encoder, extractor = WhisperEncoder(), WhisperFeatureExtractor()
    plain = WhisperModel.from_pretrained(encoder.folder).encoder.to(DEVICE)
    plain.layers = plain.layers[: encoder.layers[-1]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "noise.wav")
        soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, duration * 44_100), 44_100)

        @torch.no_grad()
        def peer() -> None:
            sound = soxr.resample(soundfile.read(path, dtype="float32")[0], 44_100, 16_000)
            features = extractor(sound, sampling_rate=16_000, return_tensors="pt").input_features
            plain(features.to(DEVICE), output_hidden_states=True)

        def ours() -> None:
            EmbeddingCache(encoder, Path(tempfile.mkdtemp(dir=folder))).embed(path)

        taken = race(f"Embed a {duration} s file", ours, "transformers, same layers", peer)
    print(f"| | {duration / taken:.0f}x real time in {encoder.dtype} | | | |")


def gru(hidden: int, layers: int, batch: int, frames: int, repeats: int) -> None:
    network = BiGRU(256, hidden, layers).to(DEVICE)
    inputs, lengths = torch.randn(batch, frames, 256, device=DEVICE), torch.full((batch,), frames)
    race(
        f"BiGRU {layers} x {hidden}, {batch} x {frames} frames, forward and back",
        lambda: network(inputs, lengths).square().sum().backward(),
        "`nn.GRU`",
        lambda: network.gru(inputs)[0].square().sum().backward(),
        repeats,
    )


def selection(total: int, labelled: int, count: int) -> None:
    """A round of a running campaign: take the last batch's labels, then pick the next batch."""
    from skactiveml.pool import CoreSet

    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 256))[rng.integers(200, size=total)] + rng.normal(
        size=(total, 256)
    )
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    known = np.where(np.arange(total) < labelled, 0.0, np.nan)
    nothing = torch.zeros(total, 1, dtype=torch.bool, device=DEVICE)
    before = SegmentPool(torch.from_numpy(points).to(DEVICE))
    before.annotate(torch.arange(labelled - count), nothing[: labelled - count])

    def ours() -> list[int]:
        pool = copy.copy(before)
        pool.annotate(torch.arange(labelled - count, labelled), nothing[:count])
        return pool.mismatch_first(nothing, count).tolist()

    def peer() -> list[int]:
        return CoreSet(random_state=0).query(points, known, batch_size=count).tolist()

    same = len(set(ours()) & set(peer()))
    race(
        f"{count} picks from {total:,}, {labelled:,} labelled ({same} the same)",
        ours,
        "`CoreSet`",
        peer,
        5,
    )


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["embedding", "gru", "selection"]
    print(f"{DEVICE}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| Work | sedal | Peer | Its time | Ratio |\n|---|---|---|---|---|")
    if "embedding" in chosen:
        embedding(30)
        embedding(5)
    if "gru" in chosen:
        gru(Recipe.hidden, Recipe.layers, Recipe.minibatch, 80, repeats=31)
        gru(256, 3, 8, 1500, repeats=3)
    if "selection" in chosen:
        selection(30_000, 1500, 150)
        selection(3000, 150, 15)
