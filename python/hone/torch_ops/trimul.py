"""torch.ops.hone.trimul."""

from collections.abc import Sequence
from typing import Any

import torch

from hone import _trimul
from hone._arrays.pytorch import needs_custom_op, refuse_gradients


@torch.library.custom_op(
    "hone::trimul",
    mutates_args=(),
    schema="(Tensor x, Tensor? mask, Tensor[] weights, str direction, str accuracy) -> Tensor",
)
def _trimul_op(
    x: torch.Tensor,
    mask: torch.Tensor | None,
    weights: Sequence[torch.Tensor],
    direction: str,
    accuracy: str,
) -> torch.Tensor:
    result: torch.Tensor = _trimul.run(x, mask, weights, direction, accuracy)
    return result


@_trimul_op.register_fake
def _trimul_fake(x: Any, mask: Any, weights: Sequence[Any], direction: str, accuracy: str) -> Any:
    _trimul.checked_hidden(x, mask, weights)
    return x.new_empty(x.shape, dtype=torch.float32)


def on_tensors(x: Any, mask: Any, weights: Sequence[Any], direction: str, accuracy: str) -> Any:
    tensors = [x, mask, *weights]
    refuse_gradients("trimul", zip(["x", "mask", *_trimul.LABELS], tensors, strict=True))
    implementation = _trimul_op if needs_custom_op(tensors) else _trimul.run
    return implementation(x, mask, weights, direction, accuracy)
