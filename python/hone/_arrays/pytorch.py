"""PyTorch tensors: the current stream, and PyTorch's own allocator."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from hone import _core
from hone._arrays.call import Call

_WORKSPACE_ALIGNMENT = 256
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def refuse_gradients(op: str, operands: Iterable[tuple[str, Any]]) -> None:
    if not torch.is_grad_enabled():
        return
    for name, tensor in operands:
        if isinstance(tensor, torch.Tensor) and tensor.requires_grad:
            raise RuntimeError(
                f"hone.{op} has no backward pass, but {name} requires a gradient. Call it under "
                f"torch.no_grad() or torch.inference_mode(), or detach {name}"
            )


def needs_custom_op(tensors: Sequence[Any]) -> bool:
    """Whether something is watching the call, or a tensor's memory may not be what it seems."""
    return bool(
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or tensors[0].is_meta
        or any(type(t) not in _PLAIN_TYPES and isinstance(t, torch.Tensor) for t in tensors)
        or torch.overrides.has_torch_function(tensors[:1])
    )


class TorchCall(Call):
    def __init__(self, name: str, first: torch.Tensor) -> None:
        self._place = first.device
        if not (first.is_cuda or first.is_cpu):
            raise ValueError(
                f"{name} must be on a CUDA device or the CPU, but is on {first.device}"
            )
        super().__init__(name, f"cuda:{first.device.index}" if first.is_cuda else "host")

    def add_input(self, name: str, array: Any, *, alignment: int = 4, cast: bool = False) -> None:
        if not isinstance(array, torch.Tensor):
            raise self._wrong_library(name, "a torch.Tensor", array)
        if array.device != self._place:
            raise self._wrong_device(name, self._place, array.device)
        if array.layout is not torch.strided:
            raise TypeError(f"{name} must be a dense tensor, but its layout is {array.layout}")
        if forward_ad.unpack_dual(array).tangent is not None:
            raise RuntimeError(f"hone computes no derivatives, but {name} carries a tangent")
        if array.dtype is not torch.float32:
            if not cast or array.is_complex():
                raise self._wrong_type(name, array.dtype, cast)
            array = array.to(torch.float32)
        if not array.is_contiguous() or array.data_ptr() % alignment or array.is_neg():
            array = array.clone(memory_format=torch.contiguous_format)
        address = array.data_ptr()
        if address == 0 and array.numel() > 0:
            raise TypeError(f"{name} must be a tensor with memory of its own, but has none")
        self._held.append(array)
        self._addresses.append(address)

    def add_output(self, shape: Sequence[int]) -> None:
        self._output = torch.empty(shape, dtype=torch.float32, device=self._place)
        self._addresses.append(self._output.data_ptr())

    def result(self) -> torch.Tensor:
        return self._output

    def _enqueue(self, prepared: _core.Prepared) -> None:
        if self._device == "host":
            prepared.run(self._addresses, 0, 0)
            return
        # Freeing it at once is safe: the allocator reuses memory only in the order of the stream.
        size = prepared.workspace_bytes + _WORKSPACE_ALIGNMENT
        workspace = torch.empty(size, dtype=torch.uint8, device=self._place)
        start = workspace.data_ptr()
        stream = torch.cuda.current_stream(self._place).cuda_stream
        prepared.run(self._addresses, stream, start + -start % _WORKSPACE_ALIGNMENT)
