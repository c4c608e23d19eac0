"""The forward of a swapped TriMul."""

from typing import Any

import torch

from hone._arrays.pytorch import needs_gradient
from hone._swap.description import Description, describe
from hone._swap.layers import tensors_of
from hone._swap.module import judge_call, pairs_of, take_call
from hone._swap.sizes import Pairs
from hone._swap.stand_in import Call
from hone._swap.swapping import Family
from hone._swap.trials import Inputs
from hone._trimul.calls import checked_options, run
from hone._trimul.comparison import judge_trimul, make_trimul
from hone._trimul.layouts import layout_of, weights_of


def trimul_forward(
    module: Any,
    original: type,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    accuracy: str,
    workspace_limit: int,
) -> Any:
    """The result, or None if this call is for the original forward."""
    layout = layout_of(module._modules)
    if layout is None:
        return None
    weights = tensors_of(module, layout)
    taken = take_call(arguments, keywords, list(weights.values()))
    if taken is None:
        return None
    x, mask, inputs, values = taken
    description = describe(module, module._hone_attribute_names(), original)
    is_training = needs_gradient([x, *weights.values()])
    call = (values, x.dtype, x.is_contiguous(), torch.is_grad_enabled(), is_training)
    behaviour = _behaviour(description, inputs, call, x.device, pairs_of(x))
    if behaviour is None or x.shape[-1] != weights[f"{layout.out}.weight"].shape[0]:
        return None

    direction, interleaved, b_first, eps, residual, writes_x, returns_x = behaviour
    options = checked_options(direction, accuracy, "after", residual, workspace_limit or None)
    mask = None if mask is None else mask.expand(x.shape[:-1])
    # The backward pass needs x as it was.
    kept = x.clone() if writes_x and is_training else x
    y = run(kept, mask, weights_of(weights, layout, interleaved, b_first), eps, options)
    if writes_x:
        x.copy_(y)
    return x if returns_x else y


@torch.compiler.assume_constant_result
def _behaviour(
    description: Description, inputs: Any, rest_of_call: Any, device: Any, pairs: Pairs | None
) -> Any:
    """torch.compile runs this as it traces, with plain tuples going in and coming out."""
    call = Call(Inputs(*inputs), *rest_of_call)
    found = judge_call(judge_trimul, make_trimul, description, call, str(device), pairs)
    return None if found is None else (*found.wiring, *found[1:])


TRIMULS = Family(
    "TriMul", lambda module: layout_of(module._modules) is not None, judge_trimul, trimul_forward
)
