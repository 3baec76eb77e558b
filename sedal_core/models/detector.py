"""The part that is trained (Zhao, Fig. 5): a BiGRU, a sigmoid layer and an attention layer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sedal_core.models.recurrent import BiGRU

# Without classes that can take the rest of the softmax, a lone class would weigh all frames alike.
_DUMMY_CLASSES = 5
# Active learning labels few plain backgrounds. Small inputs and a low starting output make
# "no event" the answer for whatever the labels do not cover.
_INPUT_LEVEL = 0.1
_FIRST_LOGIT = -3.0


class Scaling(NamedTuple):
    """A fixed map from embeddings to the detector's input: ``(frames - mean) @ matrix``."""

    mean: Tensor
    matrix: Tensor

    @classmethod
    def fit(cls, frames: Tensor, components: int | None) -> "Scaling":
        """Centre and scale ``(T, D)`` unlabelled frames, and keep at most ``components`` dimensions."""
        frames = frames.cpu().double()
        spread, mean = torch.std_mean(frames, dim=0, correction=0)
        # The floor keeps a dimension that never varied from being blown up later.
        spread = spread.clamp(min=max(1e-3, 0.05 * float(spread.mean())))
        if components is None or components >= len(mean):
            # One scale for all, or the bands that hold only noise would be as loud as the rest.
            matrix = torch.eye(len(mean)) / spread.mean()
        else:
            standard = (frames - mean) / spread
            variance, axes = torch.linalg.eigh(standard.T @ standard / len(frames))
            # Half-way to white, so that rare sounds are not drowned by the main backgrounds.
            kept = variance[-components:].clamp(min=1e-2).sqrt()
            matrix = torch.diag(1 / spread) @ axes[:, -components:] / (kept * kept.mean()).sqrt()
        return cls(mean.float(), _INPUT_LEVEL * matrix.float())


class Detector(nn.Module):
    """Frame-wise class logits, and the attention weights that weak labels train through."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, scaling: Scaling, classes: int, *, hidden: int, layers: int) -> None:
        super().__init__()
        self.register_buffer("mean", scaling.mean.clone())
        self.register_buffer("matrix", scaling.matrix.clone())
        self.recurrent = BiGRU(scaling.matrix.shape[1], hidden, layers)
        self.classify = nn.Linear(2 * hidden, classes)
        self.attend = nn.Linear(2 * hidden, classes + _DUMMY_CLASSES)

    @torch.no_grad()
    def initialise(self, generator: torch.Generator) -> None:
        """Draw the weights from our own generator: torch's global one is shared between threads."""
        bound = self.recurrent.gru.hidden_size**-0.5
        for parameter in self.parameters():
            parameter.uniform_(-bound, bound, generator=generator)
        self.classify.bias.add_(_FIRST_LOGIT)

    def scale(self, frames: Tensor) -> Tensor:
        """``(..., D)`` embeddings as ``forward`` wants them. Done once, since it is not trained."""
        return frames.to(self.mean, copy=True).sub_(self.mean) @ self.matrix

    def forward(self, scaled: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """``(B, T, D')`` and ``(B,)`` lengths ``->`` logits and weights, each ``(B, T, C)``."""
        state = self.recurrent(scaled, lengths)
        weights = self.attend(state).softmax(dim=-1)[..., :-_DUMMY_CLASSES]
        return self.classify(state), weights.clamp(min=1e-7)
