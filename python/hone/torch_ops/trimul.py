"""torch.ops.hone.trimul."""

from collections.abc import Sequence
from typing import Any

import torch

from hone import _trimul
from hone._arrays import shortcuts
from hone._arrays.pytorch import needs_custom_op, refuse_gradients
from hone._dispatch import shortcuts as known_calls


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


# Shortcuts tell ops apart by identity, so each form has one lasting object.
_FORMS: dict[tuple[str, str], object] = {}


def on_tensors(x: Any, mask: Any, weights: Sequence[Any], direction: str, accuracy: str) -> Any:
    tensors = (x, mask, *weights)
    if not torch.compiler.is_compiling() and (direction, accuracy) in _FORMS:
        outputs = known_calls.run(_FORMS[direction, accuracy], 0.0, tensors)
        if outputs is not None:
            return outputs[0]
    refuse_gradients("trimul", zip(["x", "mask", *_trimul.LABELS], tensors, strict=True))
    if needs_custom_op(tensors):
        return _trimul_op(x, mask, weights, direction, accuracy)

    output, prepared = _trimul.prepare_and_run(x, mask, weights, direction, accuracy)
    # A mask of another type has to be converted each time.
    if prepared is not None and (mask is None or mask.dtype is torch.float32):
        form = _FORMS.setdefault((direction, accuracy), object())
        shortcuts.remember(form, 0.0, tensors, prepared, [output], [])
    return output
