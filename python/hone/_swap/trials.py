"""What the made-up inputs of a trial have in common, whichever kind of layer it is for."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from hone._swap.description import Description
from hone._swap.layers import HasLayers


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
_STRIP_ELEMENTS = 2**25


def small_pairs(inputs: Inputs, scale: Scale) -> tuple[int, ...]:
    return (*(2 if axis < 3 else 1 for axis in range(inputs.leading)), scale.n, scale.n)


def mask_shape(inputs: Inputs, pairs: tuple[int, ...]) -> list[int]:
    sizes = zip(inputs.broadcast, pairs[len(pairs) - len(inputs.broadcast) :], strict=True)
    return [1 if one else size for one, size in sizes]


def strips_of(x: Any, width: int) -> list[tuple[Any, ...]]:
    """Indices of as many rows as take little memory, with `width` elements for each pair."""
    rows = max(1, _STRIP_ELEMENTS // (math.prod(x.shape[:-2]) * width))
    starts = range(0, x.shape[-3], rows)
    return [(..., slice(start, start + rows), slice(None), slice(None)) for start in starts]


class Example:
    """What a stand-in is run on, and what hone would make of it."""

    layer: str
    """What it is an example of, for messages."""
    layout: HasLayers
    weights: dict[str, Any]
    x: Any
    mask: Any
    generator: Any

    @functools.cached_property
    def upstream(self) -> Any:
        return torch.empty_like(self.x).normal_(generator=self.generator)

    def strips(self, wiring: Any, dtype: Any) -> Iterator[tuple[Any, Any]]:
        """The update in parts, each with its index in x, so that a large one fits in memory."""
        raise NotImplementedError

    def update(self, wiring: Any, dtype: Any = torch.float64) -> Any:
        whole = torch.empty_like(self.x, dtype=dtype)
        for where, part in self.strips(wiring, dtype):
            whole[where] = part
        return whole


Maker = Callable[[Description, Inputs, tuple[int, ...], str, bool], Example]
"""Makes usual values for x's shape without its channels, on a device, for fp32 or not."""
