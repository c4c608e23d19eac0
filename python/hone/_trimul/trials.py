"""Made-up weights and inputs for a TriMul, and the update that plain PyTorch makes of them."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.nn.functional import layer_norm, linear

from hone._swap.trials import USUAL, Example, Inputs, Scale, mask_shape, small_pairs, strips_of
from hone._trimul.layouts import Layout, weights_of


class Wiring(NamedTuple):
    """The ways in which modules with the same layers use them."""

    direction: str
    interleaved: bool
    b_first: bool


class Layers(NamedTuple):
    layout: Layout
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    eps: float


# Small values show each layer norm's eps, and large ones a clamp.
SCALES = (USUAL, Scale(4, 0.003, 0.03), Scale(3, 1e4, 300.0))


class Trial(Example):
    layer = "TriMul"

    def __init__(
        self,
        layers: Layers,
        inputs: Inputs,
        scale: Scale,
        pairs: tuple[int, ...] | None = None,
        device: str = "cpu",
    ) -> None:
        self._layers = layers
        self._updates: dict[tuple[Wiring, Any], Any] = {}
        self.generator = torch.Generator(device).manual_seed(scale.n)
        draw = {"generator": self.generator, "dtype": torch.float32, "device": device}
        self.layout = layout = layers.layout
        scales = dict.fromkeys(layout.projections, scale.projections) | {layout.out: scale.x}
        self.weights = {}
        for name, shape in layers.shapes:
            spread = shape[1] ** -0.5 if len(shape) == 2 else 1.0
            self.weights[name] = torch.randn(shape, **draw) * spread
            self.weights[name] *= scales.get(name.partition(".")[0], 1.0)
        dim = self.weights[f"{layout.out}.weight"].shape[0]
        pairs = pairs or small_pairs(inputs, scale)
        self.x = torch.randn(*pairs, dim, **draw).mul_(scale.x)
        self.mask = None
        if inputs.mask is not None:
            levels = torch.rand(mask_shape(inputs, pairs), **draw).mul(4).floor()
            levels.view(-1)[0] = 3
            kinds = {"bool": levels > 0, "integer": levels.long(), "floating": levels / 2}
            self.mask = kinds[inputs.mask]

    def update(self, wiring: Wiring, dtype: Any = torch.float64) -> Any:
        if (wiring, dtype) not in self._updates:
            self._updates[wiring, dtype] = super().update(wiring, dtype)
        return self._updates[wiring, dtype]

    def strips(self, wiring: Wiring, dtype: Any) -> Iterator[tuple[Any, Any]]:
        return self._compute(wiring, self._leaves(dtype))

    def gradients(self, wiring: Wiring, residual: bool, dtype: Any) -> dict[str, Any]:
        leaves = {name: leaf.requires_grad_() for name, leaf in self._leaves(dtype).items()}
        y = torch.cat([part for _, part in self._compute(wiring, leaves)], -3)
        y = y + residual * leaves["x"]
        found = torch.autograd.grad(y, list(leaves.values()), self.upstream.to(dtype))
        return dict(zip(leaves, found, strict=True))

    def _leaves(self, dtype: Any) -> dict[str, Any]:
        named = {"x": self.x} | self.weights
        return {name: tensor.detach().to(dtype) for name, tensor in named.items()}

    def _compute(self, wiring: Wiring, tensors: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
        layout, _, eps = self._layers
        w = weights_of(tensors, layout, wiring.interleaved, wiring.b_first)

        def project(layer: str, rows: Any) -> Any:
            return linear(rows, w[f"{layer}.weight"], w[f"{layer}.bias"])

        def normalise(layer: str, rows: Any) -> Any:
            return layer_norm(rows, rows.shape[-1:], w[f"{layer}.weight"], w[f"{layer}.bias"], eps)

        x = tensors["x"]
        kept = (x.new_ones(()) if self.mask is None else self.mask).expand(x.shape[:-1])[..., None]
        summed = (
            [x, kept]
            if wiring.direction == "outgoing"
            else [x.transpose(-2, -3), kept.transpose(-2, -3)]
        )

        def planes(side: str, where: Any) -> Any:
            z, mask = normalise("norm", summed[0][where]), summed[1][where]
            gated = project(f"{side}_proj", z) * project(f"{side}_gate", z).sigmoid() * mask
            return gated.movedim(-1, -3).contiguous()

        strips = strips_of(x, max(w["to_out.weight"].shape))
        bs = [planes("right", where) for where in strips]
        for where in strips:
            a = planes("left", where)
            t = normalise("to_out_norm", torch.cat([a @ b.mT for b in bs], -1).movedim(-3, -1))
            gate = project("out_gate", normalise("norm", x[where])).sigmoid()
            yield where, project("to_out", t) * gate


trial = functools.lru_cache(maxsize=32)(Trial)
