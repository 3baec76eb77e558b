"""A bidirectional GRU over sequences of unequal length, with a faster recurrence for CPUs.

On a CPU, ``nn.GRU`` runs each direction apart and records a dozen small operations a frame for
autograd. Here both directions share each operation, and the backward pass needs three a frame.
"""

from typing import Any

import torch
from torch import Tensor, nn


class _Recurrence(torch.autograd.Function):
    """``nn.GRU``'s equations. Axes are (time, direction, batch, gate); the gates are r, z, n."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        size = weight.shape[2]
        gates = bias[:, None].expand_as(inputs).contiguous()
        gates[..., : 2 * size] += inputs[..., : 2 * size]
        new = inputs[..., 2 * size :].contiguous()
        states = inputs.new_zeros(len(inputs) + 1, *new.shape[1:])
        reset, update, recalled = gates.chunk(3, dim=-1)
        transposed = weight.mT.contiguous()
        steps = gates, gates[..., : 2 * size], reset, update, recalled, new, states[:-1], states[1:]
        for gate, both, r, z, memory, n, before, after in zip(*steps, strict=True):
            gate.baddbmm_(before, transposed)
            both.sigmoid_()
            torch.lerp(n.addcmul_(r, memory).tanh_(), before, z, out=after)
        ctx.save_for_backward(gates, new, states, weight)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        gates, new, states, weight = ctx.saved_tensors
        reset, update, recalled = gates.chunk(3, dim=-1)
        # How each gate's input moves the state is known for all frames before the loop begins.
        through_new = (1 - update) * (1 - new.square())
        through_memory = through_new * reset
        through_reset = through_memory * recalled * (1 - reset)
        through_update = (states[:-1] - new) * update * (1 - update)
        d_gates = torch.stack([through_reset, through_update, through_memory], dim=-2)
        d_states = torch.cat([torch.zeros_like(states[:1]), outputs[0]])
        steps = (
            d_gates,
            d_gates.flatten(-2),
            update,
            d_states[:-1],
            d_states[1:],
            d_states[1:, :, :, None],
        )
        for split, joined, z, before, after, column in reversed(list(zip(*steps, strict=True))):
            split.mul_(column)
            before.addcmul_(after, z).baddbmm_(joined, weight)
        joined = d_gates.flatten(-2)
        d_weight = joined.transpose(0, 1).flatten(1, 2).mT @ states[:-1].transpose(0, 1).flatten(
            1, 2
        )
        d_bias = joined.sum(dim=(0, 2))
        torch.mul(d_states[1:], through_new, out=d_gates[..., 2, :])
        return joined, d_weight, d_bias


class BiGRU(nn.Module):
    """``(B, T, D)`` and ``(B,)`` lengths ``-> (B, T, 2 * hidden)``. Padding reaches no real frame."""

    def __init__(self, inputs: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, hidden, layers, batch_first=True, bidirectional=True)

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        return (self.fused if frames.device.type == "cpu" else self.packed)(frames, lengths)

    def packed(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """Torch's own route, which accelerators have fused kernels for."""
        rnn = nn.utils.rnn
        packed = rnn.pack_padded_sequence(
            frames, lengths.cpu(), batch_first=True, enforce_sorted=False
        )
        return rnn.pad_packed_sequence(self.gru(packed)[0], True, total_length=frames.shape[1])[0]

    def fused(self, frames: Tensor, lengths: Tensor) -> Tensor:
        size = self.gru.hidden_size
        padding = (torch.arange(frames.shape[1])[:, None] >= lengths)[..., None]
        # Padding comes first for the backward direction. A shut update gate keeps its state at zero.
        shut = padding.flip(0) * (torch.arange(3 * size) // size == 1) * 1e4
        state = frames.transpose(0, 1)
        weights: Any = self.gru.all_weights
        for ahead, back in zip(weights[::2], weights[1::2], strict=True):
            forwards = nn.functional.linear(state, ahead[0], ahead[2])
            backwards = nn.functional.linear(state.flip(0), back[0], back[2]) + shut
            both = _Recurrence.apply(
                torch.stack([forwards, backwards], dim=1),
                torch.stack([ahead[1], back[1]]),
                torch.stack([ahead[3], back[3]]),
            )
            first, second = both.unbind(dim=1)
            state = torch.cat([first, second.flip(0)], dim=-1)
        return state.transpose(0, 1)
