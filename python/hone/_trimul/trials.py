"""Made-up weights and inputs for a TriMul, and the update that plain PyTorch makes of them."""

import functools
from typing import Any, NamedTuple

import torch
from torch.nn.functional import layer_norm, linear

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


class Inputs(NamedTuple):
    leading: int
    """How many dimensions x has before its last three."""
    mask: str | None = None
    """One of "bool", "integer" and "floating"."""
    broadcast: tuple[bool, ...] = ()
    """For each of the mask's dimensions, whether it is 1 where x's is not."""


class Scale(NamedTuple):
    n: int
    x: float
    projections: float


USUAL = Scale(5, 1.0, 1.0)
# Small values show each layer norm's eps, and large ones a clamp.
SCALES = (USUAL, Scale(4, 0.003, 0.03), Scale(3, 1e4, 300.0))


class Example:
    """What a stand-in is run on, and what hone would make of it."""

    layer: str
    """What it is an example of, for messages."""
    weights: dict[str, Any]
    x: Any
    mask: Any
    upstream: Any

    def update(self, wiring: Any, dtype: Any = torch.float64) -> Any:
        raise NotImplementedError


class Trial(Example):
    layer = "TriMul"

    def __init__(self, layers: Layers, inputs: Inputs, scale: Scale) -> None:
        self._layers = layers
        self._updates: dict[tuple[Wiring, Any], Any] = {}
        generator = torch.Generator().manual_seed(scale.n)
        draw = {"generator": generator, "dtype": torch.float32, "device": "cpu"}
        layout = layers.layout
        scales = dict.fromkeys(layout.projections, scale.projections) | {layout.out: scale.x}
        self.weights = {}
        for name, shape in layers.shapes:
            spread = shape[1] ** -0.5 if len(shape) == 2 else 1.0
            self.weights[name] = torch.randn(shape, **draw) * spread
            self.weights[name] *= scales.get(name.partition(".")[0], 1.0)
        dim = self.weights[f"{layout.out}.weight"].shape[0]
        pairs = (*(2 if axis < 3 else 1 for axis in range(inputs.leading)), scale.n, scale.n)
        self.x = torch.randn(*pairs, dim, **draw) * scale.x
        self.mask = None
        if inputs.mask is not None:
            sizes = zip(inputs.broadcast, pairs[len(pairs) - len(inputs.broadcast) :], strict=True)
            levels = torch.rand([1 if one else size for one, size in sizes], **draw).mul(4).floor()
            levels.view(-1)[0] = 3
            kinds = {"bool": levels > 0, "integer": levels.long(), "floating": levels / 2}
            self.mask = kinds[inputs.mask]
        self.upstream = torch.randn(self.x.shape, **draw)

    def update(self, wiring: Wiring, dtype: Any = torch.float64) -> Any:
        if (wiring, dtype) not in self._updates:
            self._updates[wiring, dtype] = self._compute(wiring, self._leaves(dtype))
        return self._updates[wiring, dtype]

    def gradients(self, wiring: Wiring, residual: bool, dtype: Any) -> dict[str, Any]:
        leaves = {name: leaf.requires_grad_() for name, leaf in self._leaves(dtype).items()}
        y = self._compute(wiring, leaves) + residual * leaves["x"]
        found = torch.autograd.grad(y, list(leaves.values()), self.upstream.to(dtype))
        return dict(zip(leaves, found, strict=True))

    def _leaves(self, dtype: Any) -> dict[str, Any]:
        named = {"x": self.x} | self.weights
        return {name: tensor.to(dtype, copy=True) for name, tensor in named.items()}

    def _compute(self, wiring: Wiring, tensors: dict[str, Any]) -> Any:
        layout, _, eps = self._layers
        w = weights_of(tensors, layout, wiring.interleaved, wiring.b_first)

        def project(layer: str, rows: Any) -> Any:
            return linear(rows, w[f"{layer}.weight"], w[f"{layer}.bias"])

        def normalise(layer: str, rows: Any) -> Any:
            return layer_norm(rows, rows.shape[-1:], w[f"{layer}.weight"], w[f"{layer}.bias"], eps)

        z = normalise("norm", tensors["x"])
        kept = 1 if self.mask is None else self.mask[..., None]
        a, b = (
            project(f"{side}_proj", z) * project(f"{side}_gate", z).sigmoid() * kept
            for side in ("left", "right")
        )
        sums = "...ikh,...jkh" if wiring.direction == "outgoing" else "...kih,...kjh"
        t = normalise("to_out_norm", torch.einsum(f"{sums}->...ijh", a, b))
        return project("to_out", t) * project("out_gate", z).sigmoid()


trial = functools.lru_cache(maxsize=32)(Trial)
