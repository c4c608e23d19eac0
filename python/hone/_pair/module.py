"""The forward of a swapped attention or transition."""

from typing import Any

import torch

from hone._arrays.pytorch import needs_gradient
from hone._pair.calls import transition, triangle_attention_update
from hone._pair.comparison import judge_layer, make_layer
from hone._pair.layouts import is_pair_layer, layout_of, weights_of
from hone._pair.trials import largest_in_rows
from hone._swap.description import Description, describe
from hone._swap.layers import tensors_of
from hone._swap.module import judge_call, pairs_of, take_call
from hone._swap.sizes import Pairs
from hone._swap.stand_in import Call
from hone._swap.swapping import Family
from hone._swap.trials import Inputs


def layer_forward(
    module: Any,
    original: type,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    _accuracy: str,
    workspace_limit: int,
) -> Any:
    """The result, or None if this call is for the original forward."""
    layout = layout_of(module)
    if layout is None:
        return None
    tensors = tensors_of(module, layout)
    taken = take_call(arguments, keywords, list(tensors.values()))
    if taken is None:
        return None
    x, mask, inputs, values = taken
    if needs_gradient([x, *tensors.values()]):
        return None
    description = describe(module, module._hone_attribute_names(), original)
    call = (values, x.dtype, x.is_contiguous(), torch.is_grad_enabled())
    behaviour = _behaviour(description, inputs, call, x.device, pairs_of(x))
    if behaviour is None or x.shape[-1] != tensors[f"{layout.theirs[-1]}.weight"].shape[0]:
        return None

    node, transposes_bias, adds_mask, eps, residual = behaviour
    mask = None if mask is None else mask.expand(x.shape[:-1])
    if adds_mask and mask is not None and mask.dtype != torch.bool:
        mask = largest_in_rows(mask, -1 if node == "starting" else -2)
    # Some models transpose x for the ending node, and the other node spares that a copy.
    is_flipped = not x.is_contiguous() and x.transpose(-2, -3).is_contiguous()
    if is_flipped:
        x, mask = x.transpose(-2, -3), None if mask is None else mask.transpose(-1, -2)
        node = "ending" if node == "starting" else "starting"
    weights = weights_of(tensors, layout)
    if layout.is_attention():
        y = triangle_attention_update(
            x,
            mask,
            weights,
            node,
            residual,
            transpose_bias=transposes_bias,
            eps=eps,
            workspace_limit=workspace_limit or None,
        )
    else:
        y = transition(x, weights, residual, mask=mask, eps=eps)
    return y.transpose(-2, -3) if is_flipped else y


@torch.compiler.assume_constant_result
def _behaviour(
    description: Description, inputs: Any, rest_of_call: Any, device: Any, pairs: Pairs | None
) -> Any:
    """torch.compile runs this as it traces, with plain tuples going in and coming out."""
    call = Call(Inputs(*inputs), *rest_of_call)
    found = judge_call(judge_layer, make_layer, description, call, str(device), pairs)
    return None if found is None else (*found.wiring, found.eps, found.residual)


LAYERS = Family(
    "triangle attention or transition",
    is_pair_layer,
    judge_layer,
    layer_forward,
)
