import numpy as np
import pytest
import torch

from sedal_core import EmbeddingCache, Encoder, InputError, load_encoder
from sedal_core.kernels.features import pool_frames


class Mean(Encoder):
    """A user's encoder. Each frame holds its samples' mean, and the length of the input it came in."""

    sample_rate, frame_step, key = 8000, 0.1, "mean"

    def __init__(self, block=60.0, margin=0.0, fail_at=None):
        self.block, self.margin, self.fail_at, self.calls = block, margin, fail_at, 0

    def __call__(self, waveform):
        self.calls += 1
        if self.calls == self.fail_at:
            raise KeyboardInterrupt
        means = pool_frames(waveform[..., None], 800)
        return torch.cat([means, torch.full_like(means, waveform.shape[1] / 8000)], dim=-1)


@pytest.fixture
def ramp(wav):
    return lambda seconds, name="a.wav": wav(
        name, np.linspace(0, 0.9, round(seconds * 8000)), 8000, subtype="FLOAT"
    )


@pytest.mark.parametrize("margin", [0, 0.5])
@pytest.mark.parametrize("seconds", [0.001, 0.5, 3, 3.05, 9, 20.33])
def test_blocks_lose_and_double_no_frame(ramp, tmp_path, seconds, margin):
    path = ramp(seconds)
    whole, blocks = (EmbeddingCache(e, tmp_path).embed(path) for e in (Mean(), Mean(3, margin)))
    assert blocks.duration == pytest.approx(seconds)
    assert len(blocks.frames) == np.ceil(seconds * 10)
    assert torch.equal(blocks.frames[:, 0], whole.frames[:, 0])
    assert min(seconds, 2.9) - 0.01 <= blocks.frames[:, 1].min() <= blocks.frames[:, 1].max() <= 3


def test_segments_embedded_alone_hear_only_themselves(ramp, tmp_path):
    recording = EmbeddingCache(Mean(3), tmp_path).embed(ramp(4.5))
    alone = recording.cut_apart([0, 10, 30])
    assert torch.equal(alone[:, 0], recording.frames[:, 0])
    assert alone[:, 1].tolist() == [1] * 10 + [2] * 20 + [1.5] * 15


def test_the_key_is_the_content_and_the_settings(ramp, tmp_path):
    cache = EmbeddingCache(encoder := Mean(), tmp_path / "cache")
    cache.embed(ramp(1))
    cache.embed((tmp_path / "a.wav").rename(tmp_path / "b.wav"))
    assert encoder.calls == 1
    assert cache.embed(ramp(2, "b.wav")).duration == 2
    encoder.key = "changed"
    cache.embed(tmp_path / "b.wav")
    assert encoder.calls == 3


def test_an_interrupted_run_keeps_finished_files_and_nothing_else(ramp, tmp_path):
    names = [ramp(2).name, ramp(9, "b.wav").name]
    with pytest.raises(KeyboardInterrupt):
        EmbeddingCache(Mean(3, fail_at=3), tmp_path / "cache").embed_all(tmp_path, names)
    assert len(list((tmp_path / "cache").iterdir())) == 1
    recordings = EmbeddingCache(encoder := Mean(3), tmp_path / "cache").embed_all(tmp_path, names)
    assert (encoder.calls, len(recordings[1].frames)) == (3, 90)


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[:-3],
        lambda b: b"",
        lambda b: b"\x7f" + b[1:],
        lambda b: b[:-9] + b"\x7f" + b[-8:],
    ],
)
def test_a_damaged_entry_is_computed_again(ramp, tmp_path, damage):
    cache = EmbeddingCache(Mean(), tmp_path / "cache")
    expected = cache.embed(ramp(2)).frames.clone()
    (entry,) = cache.folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    again = cache.embed(tmp_path / "a.wav")
    assert torch.equal(again.frames, expected)
    assert again.duration == 2


def test_a_recording_with_no_samples_is_named(ramp, tmp_path):
    with pytest.raises(InputError, match=r"a\.wav"):
        EmbeddingCache(Mean(), tmp_path).embed(ramp(0))


def test_workers_embed_a_large_archive_as_one_process_does(wav, tmp_path, monkeypatch):
    names = [wav(f"{i}.wav", np.random.default_rng(i).normal(0, 0.1, 8000)).name for i in range(4)]
    encoder = load_encoder("log-mel")
    alone = EmbeddingCache(encoder, tmp_path / "alone").embed_all(tmp_path, names)
    monkeypatch.setattr("sedal_core.data.cache._SHARE", 1)
    monkeypatch.setattr("sedal_core.data.cache._LEAST_SHARES", 4)
    (tmp_path / "bad.wav").write_text("not sound")
    shared = EmbeddingCache(encoder, tmp_path / "shared")
    shared.fill([tmp_path / name for name in ["bad.wav", *names]])
    assert len(list(shared.folder.iterdir())) == 4
    for ours, theirs in zip(shared.embed_all(tmp_path, names), alone, strict=True):
        torch.testing.assert_close(ours.frames, theirs.frames)
