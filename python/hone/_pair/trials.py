"""Made-up weights and inputs for an attention or a transition, and plain PyTorch's result."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.nn.functional import layer_norm, linear, silu

from hone._pair.layouts import Layout, weights_of
from hone._swap.trials import Example, Inputs, Scale, mask_shape, small_pairs, strips_of


class Wiring(NamedTuple):
    """The ways in which attentions with the same layers use them."""

    node: str = "starting"
    transposes_bias: bool = False
    adds_mask: bool = False
    """Whether a huge multiple of the mask is added to the logits, so that 0.5 shuts a key out."""


def largest_in_rows(mask: Any, axis: int) -> Any:
    """The keys that are left when the mask is added."""
    return (mask == mask.amax(axis, keepdim=True)) & (mask != 0)


class Layers(NamedTuple):
    layout: Layout
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    eps: float


class Trial(Example):
    def __init__(
        self,
        layers: Layers,
        inputs: Inputs,
        scale: Scale,
        shuts_a_row: bool,
        pairs: tuple[int, ...] | None = None,
        device: str = "cpu",
    ) -> None:
        self._layers = layers
        self.layout = layout = layers.layout
        self.layer = "triangle attention" if layout.is_attention() else "a transition"
        generator = torch.Generator(device).manual_seed(scale.n)
        draw = {"generator": generator, "dtype": torch.float32, "device": device}
        scales = dict.fromkeys(layout.theirs[1:-1], scale.projections)
        # The update is about as large as x, so that a residual neither hides it nor is hidden.
        scales[layout.theirs[-1]] = scale.x
        self.weights = {}
        for name, shape in layers.shapes:
            spread = shape[1] ** -0.5 if len(shape) == 2 else 1.0
            gain = scales.get(name.rpartition(".")[0], 1.0)
            self.weights[name] = torch.randn(shape, **draw) * spread * gain
        dim = self.weights[f"{layout.theirs[-1]}.weight"].shape[0]
        pairs = pairs or small_pairs(inputs, scale)
        self.x = torch.randn(*pairs, dim, **draw).mul_(scale.x)
        self.mask = None
        if inputs.mask is not None:
            levels = torch.rand(mask_shape(inputs, pairs), **draw).mul(4).floor()
            if layout.is_attention():
                levels = _attention_mask(levels, shuts_a_row, inputs.mask == "floating")
            types = {"bool": torch.bool, "integer": torch.int64, "floating": torch.float32}
            self.mask = levels.to(types[inputs.mask])

    def strips(self, wiring: Wiring, dtype: Any) -> Iterator[tuple[Any, Any]]:
        layout, _, eps = self._layers
        w = weights_of({name: each.to(dtype) for name, each in self.weights.items()}, layout)

        def project(layer: str, rows: Any) -> Any:
            return linear(rows, w[f"{layer}.weight"], w[f"{layer}.bias"])

        def normalise(rows: Any) -> Any:
            return layer_norm(rows, rows.shape[-1:], w["norm.weight"], w["norm.bias"], eps)

        x = self.x.to(dtype)
        mask = (x.new_ones(()) if self.mask is None else self.mask).expand(x.shape[:-1])[..., None]
        if layout.is_attention():
            yield from _attend(x, mask, normalise, project, wiring)
            return
        for where in strips_of(x, w["up.weight"].shape[0]):
            z = normalise(x[where])
            up = project("up", z)
            hidden = silu(project("gate", z)) * up if "gate" in layout.ours else up.relu()
            yield where, project("down", hidden) * mask[where]


def _attention_mask(levels: Any, shuts_a_row: bool, is_floating: bool) -> Any:
    """Zeros and ones, and in a full mask halves. Only `shuts_a_row` leaves a line with no one."""
    mask = levels.clamp(max=1)
    is_full = mask.ndim >= 2 and 1 not in mask.shape[-2:]
    if is_full and is_floating:
        mask[levels == 1] = mask[..., 1, 1] = 0.5
    for axis in range(-min(mask.ndim, 2), 0):
        if mask.shape[axis] > 1:
            mask.select(axis, -1).fill_(1)
    if not is_full:
        mask.view(-1)[0] = 0
    elif shuts_a_row:
        mask[..., 0, :] = mask[..., :, 0] = 0
    else:
        mask[..., 0, 1] = 0
    return mask


def _attend(
    x: Any, mask: Any, normalise: Any, project: Any, wiring: Wiring
) -> Iterator[tuple[Any, Any]]:
    if wiring.node == "ending":
        x, mask = x.transpose(-2, -3), mask.transpose(-2, -3)
        starting = wiring._replace(node="starting")
        for (_, rows, *rest), part in _attend(x, mask, normalise, project, starting):
            yield (..., rest[0], rows, rest[1]), part.transpose(-2, -3)
        return
    if wiring.adds_mask:
        mask = largest_in_rows(mask, -2)
    biases = [project("pair_bias", normalise(x[where])) for where in strips_of(x, x.shape[-1])]
    bias = torch.cat(biases, -3).movedim(-1, -3)
    heads, n = bias.shape[-3:-1]
    for where in strips_of(x, max(heads * n, x.shape[-1])):
        z = normalise(x[where])
        q, k, v = (
            project(name, z).unflatten(-1, (heads, -1)).transpose(-2, -3)
            for name in ("query", "key", "value")
        )
        logits = q @ k.mT / q.shape[-1] ** 0.5
        logits = logits + (bias.mT if wiring.transposes_bias else bias).unsqueeze(-4)
        o = logits.masked_fill(mask[where].mT.unsqueeze(-2) == 0, -1e9).softmax(-1) @ v
        gated = o.transpose(-2, -3).flatten(-2) * project("gate", z).sigmoid()
        yield where, project("to_out", gated)


trial = functools.lru_cache(maxsize=32)(Trial)
