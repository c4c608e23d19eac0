"""Drawing token ids from logits."""

import numbers
from typing import Any, TypeVar

from hone import _eager
from hone.rwkv7 import _native
from hone.rwkv7._state import integer

Array = TypeVar("Array")


def sample(
    logits: Array,
    seeds: Array,
    *,
    position: int = 0,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float = 1.0,
) -> Array:
    """An int64 id for each row of logits [B, V]. A row with a NaN, or no finite maximum, gives -1.

    Args:
        seeds: [B] integers. A row's id depends only on its logits, its seed and `position`.
        position: Count it up from call to call, to draw anew from the same seeds.
        temperature: It divides the logits. 0 takes the likeliest id.
        top_k: Then keep only that many of the likeliest ids.
        top_p: Then keep the fewest of the likeliest that have this much of what is left.
    """
    settings = checked_sampling(temperature, top_k, top_p)
    arguments = (logits, seeds, None, None, *settings, position)
    ids: Array = _eager.run(_eager.BUILT_IN["rwkv7.sample"], arguments, {}).outputs[0]
    return ids


def checked_sampling(temperature: Any, top_k: Any, top_p: Any) -> tuple[float, int, float]:
    for name, value in (("temperature", temperature), ("top_p", top_p)):
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, but is {value!r:.80}")
    settings = float(temperature), 0 if top_k is None else integer("top_k", top_k), float(top_p)
    _native.check_sampling(*settings)
    return settings
