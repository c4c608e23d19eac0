"""Teaches _core.Shortcuts how to repeat a call on PyTorch tensors.

It uses some of PyTorch's private functions, where the public one takes longer than a launch or
there is none.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad

from hone import _core
from hone._arrays.pytorch import PLAIN_TYPES, WORKSPACE_ALIGNMENT
from hone._dispatch import shortcuts

shortcuts.set_hooks(
    PLAIN_TYPES,
    [
        torch._C._is_tracing,
        torch._C._are_functorch_transforms_active,
        torch._C._is_torch_function_mode_enabled,
        lambda: forward_ad._current_level >= 0,
    ],
    torch.is_grad_enabled,
    torch.autograd.graph.increment_version,
)


def _maker(
    shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> Callable[[], Any]:
    # What torch.compile's own code allocates with. It is quicker, but takes no device.
    quick = getattr(getattr(torch._C._dynamo, "guards", None), "_empty_strided_cuda", None)
    if device.type == "cuda" and torch.cuda.device_count() == 1 and quick is not None:
        return partial(quick, shape, strides, dtype)
    return partial(torch.empty_strided, shape, strides, dtype=dtype, device=device)


def remember(
    signature: _core.Signature,
    arguments: tuple[Any, ...],
    options: dict[str, object],
    prepared: _core.Prepared,
    binding: _core.Binding,
    outputs: Sequence[torch.Tensor],
    device: torch.device,
) -> None:
    workspace = stream = None
    if device.type == "cuda":
        stream = partial(torch._C._cuda_getCurrentRawStream, device.index)
    if device.type == "cuda" and prepared.workspace_bytes > 0:
        size = prepared.workspace_bytes + WORKSPACE_ALIGNMENT
        workspace = _maker((size,), (1,), torch.uint8, device)
    makers = [_maker(tuple(each.shape), each.stride(), each.dtype, device) for each in outputs]
    shortcuts.remember(signature, arguments, options, prepared, binding, makers, workspace, stream)
