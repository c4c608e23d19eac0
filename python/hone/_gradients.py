"""The backward passes of hone's PyTorch operators."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from hone import _qr_derivatives
from hone._eager import BUILT_IN

_TRIMUL = BUILT_IN["trimul"].arguments
_BACKWARD_OPTIONS = len(BUILT_IN["trimul_backward"].signature.options)


class Formula(NamedTuple):
    """What torch.library.register_autograd takes."""

    backward: Callable[..., Any]
    setup_context: Callable[..., None]
    constants: tuple[str, ...]
    """The arrays that get no gradient."""


def _save_trimul(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    planes = output[1:] if isinstance(output, (tuple, list)) else ()
    ctx.mark_non_differentiable(*planes)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[: len(_TRIMUL) - 1], *planes)
    ctx.eps, *ctx.options = inputs[len(_TRIMUL) - 1 :]


def _trimul_backward(ctx: Any, dy: torch.Tensor | None, *_: None) -> tuple[Any, ...]:
    if torch.is_grad_enabled():
        raise RuntimeError(
            "hone's TriMul has no second derivative, which create_graph=True asks for. Use a plain "
            "PyTorch form for that, as hone.unswap(model) does"
        )
    if ctx.needs_input_grad[1]:
        raise RuntimeError("hone's TriMul has no gradient for its mask. Detach the mask")
    if dy is None:
        return (None,) * len(ctx.needs_input_grad)
    tensors = ctx.saved_tensors
    inputs, planes = tensors[: len(_TRIMUL) - 1], tensors[len(_TRIMUL) - 1 :]
    op = torch.ops.hone.trimul_backward_saved if planes else torch.ops.hone.trimul_backward
    if any(type(size) is int and size == 0 for size in dy.shape):
        dx, _mask, *of_weights = (x if x is None else torch.zeros_like(x) for x in inputs)
    else:
        dx, *of_weights = op(*inputs, ctx.eps, dy, *planes, *ctx.options[:_BACKWARD_OPTIONS])
    gradients = [dx, None, *of_weights, None, *[None] * len(ctx.options)]
    needed = zip(gradients, ctx.needs_input_grad, strict=True)
    return tuple(gradient if is_needed else None for gradient, is_needed in needed)


FORMULAS = dict.fromkeys(
    ("trimul", "trimul_saving"), Formula(_trimul_backward, _save_trimul, ("mask",))
) | {"qr": Formula(_qr_derivatives.backward, _qr_derivatives.save, ())}
