"""torch.ops.hone.trimul."""

from collections.abc import Sequence
from typing import Any

import torch

from hone._arrays import shortcuts
from hone._arrays.pytorch import needs_custom_op, refuse_gradients
from hone._dispatch import shortcuts as known_calls
from hone._trimul import operands
from hone._trimul.operands import Form


@torch.library.custom_op(
    "hone::trimul",
    mutates_args=(),
    schema="(Tensor x, Tensor? mask, Tensor?[] weights, str direction, str accuracy, str gate, "
    "bool residual, float eps, int workspace_limit, int packed_hidden) -> Tensor",
)
def _trimul_op(x: Any, mask: Any, weights: Sequence[Any], *form: Any) -> Any:
    return operands.run(x, mask, weights, Form(*form))[0]


@_trimul_op.register_fake
def _trimul_fake(x: Any, mask: Any, weights: Sequence[Any], *form: Any) -> Any:
    operands.checked_sizes(x, mask, weights, Form(*form))
    return x.new_empty(x.shape)


def multiplies_in_fp32(x: Any) -> bool:
    """Whether PyTorch is set to keep all of fp32's bits in products with x."""
    kind = "cuda" if x.is_cuda else "cpu"
    return x.dtype == torch.float32 and not torch.is_autocast_enabled(kind) and not _allows_tf32()


def _allows_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    # From PyTorch 2.9, reading the older switch raises an error once the newer one has been set.
    newer = getattr(matmul, "fp32_precision", None)
    return bool(matmul.allow_tf32 if newer is None else newer == "tf32")


# What torch.compiler.assume_constant_result does, without the seconds that it takes to import the
# compiler. That has a guard of its own on this setting.
vars(_allows_tf32)["_dynamo_marked_constant"] = True

# Shortcuts tell ops apart by identity, so each form has one lasting object.
_FORMS: dict[Form, object] = {}


def on_tensors(x: Any, mask: Any, weights: Sequence[Any], form: Form, labels: Sequence[str]) -> Any:
    tensors = (x, mask, *weights)
    if not torch.compiler.is_compiling() and form in _FORMS:
        outputs = known_calls.run(_FORMS[form], 0.0, tensors)
        if outputs is not None:
            return outputs[0]
    refuse_gradients("trimul", zip(["x", "mask", *labels], tensors, strict=True))
    if needs_custom_op(tensors):
        return _trimul_op(x, mask, weights, *form)
    output, prepared = operands.run(x, mask, weights, form, labels)
    if prepared is not None:
        key = _FORMS.setdefault(form, object())
        shortcuts.remember(key, 0.0, tensors, prepared, [output], [], form.scalars())
    return output
