"""hone's ops as torch.ops.hone, which lets torch.compile and torch.export pass through them.

Importing this registers them. The first call on a tensor does so too, so it is needed only to load
an exported program. A plain eager call goes around them, since that is faster.
"""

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


def trimul_on_tensors(
    x: Any, mask: Any, weights: Sequence[Any], direction: str, accuracy: str
) -> Any:
    tensors = [x, mask, *weights]
    refuse_gradients("trimul", zip(["x", "mask", *_trimul.LABELS], tensors, strict=True))
    implementation = _trimul_op if needs_custom_op(tensors) else _trimul.run
    return implementation(x, mask, weights, direction, accuracy)
