import librosa
import numpy as np
import pytest
import torch

from sedal_core import log_mel
from sedal_core.kernels.features import mel_edges, pool_frames


@pytest.mark.parametrize(("rate", "bands"), [(44_100, 128), (16_000, 64), (22_050, 40)])
def test_equals_librosa(device, rate, bands):
    sound = np.random.default_rng(0).normal(0, 0.1, rate).astype(np.float32)
    sound[rate // 2 :] *= 1e-5  # reaches the floor
    sizes = {"n_fft": round(0.04 * rate), "hop_length": round(0.02 * rate), "n_mels": bands}
    expected = librosa.power_to_db(librosa.feature.melspectrogram(y=sound, sr=rate, **sizes)).T
    found = log_mel(torch.from_numpy(sound).to(device), rate, bands)
    np.testing.assert_allclose(found.cpu(), expected, atol=5e-3)


def test_a_tone_lands_in_its_band_and_ten_times_louder_is_20_db(device):
    tone = torch.sin(2 * torch.pi * 1000 * torch.arange(16_000, device=device) / 16_000)
    soft, loud = log_mel(torch.stack([0.1 * tone, tone]), 16_000)
    assert soft[25].argmax().item() == (mel_edges(16_000, 128)[1:-1] - 1000).abs().argmin().item()
    # This holds on the floor too, since each recording has its own.
    torch.testing.assert_close(loud - soft, torch.full_like(soft, 20), atol=0.05, rtol=0)


def test_silence_and_tiny_input_keep_their_batch_axes(device):
    mel = log_mel(torch.zeros(2, 3, 10, device=device), 44_100)
    assert mel.shape == (2, 3, 1, 128)
    assert (mel == -100).all()


def test_pool_frames_by_hand(device):
    frames = torch.tensor([[1.0], [3], [5], [7], [9]], device=device)
    assert pool_frames(frames, 2).flatten().tolist() == [2, 6, 9]
