"""PyTorch tensors: the current stream, and PyTorch's own allocator."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from hone import _core
from hone._arrays.call import Call, as_stored
from hone._arrays.memory import Memory

WORKSPACE_ALIGNMENT = 256
PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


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
        or any(type(t) not in PLAIN_TYPES and isinstance(t, torch.Tensor) for t in tensors)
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

    def inspect(self, name: str, array: Any) -> Memory:
        if not isinstance(array, torch.Tensor):
            raise self._wrong_library(name, "a torch.Tensor", array)
        if array.device != self._place:
            raise self._wrong_device(name, self._place, array.device)
        if array.layout is not torch.strided:
            raise TypeError(f"{name} must be a dense tensor, but its layout is {array.layout}")
        if forward_ad.unpack_dual(array).tangent is not None:
            raise RuntimeError(f"hone computes no derivatives, but {name} carries a tangent")
        address = array.data_ptr()
        if address == 0 and array.numel() > 0:
            raise TypeError(f"{name} must be a tensor with memory of its own, but has none")
        dtype = str(array.dtype).removeprefix("torch.")
        return Memory(address, dtype, array.shape, None if array.is_neg() else array.stride())

    def is_capturing(self) -> bool:
        return self.device != "host" and bool(torch.cuda.is_current_stream_capturing())

    def from_numpy(self, array: Any) -> Any:
        return torch.tensor(array).to(self._place, non_blocking=True)

    def to_numpy(self, array: Any) -> Any:
        return array.cpu().numpy()

    def _copy(self, name: str, array: Any, dtype: str) -> Any:
        return self._empty(array.shape, dtype, False)[0].copy_(array)

    def _empty(self, shape: Sequence[int], dtype: str, column_major: bool) -> tuple[Any, int]:
        stored = as_stored(shape, column_major)
        tensor = torch.empty(stored, dtype=getattr(torch, dtype), device=self._place)
        return tensor.mT if column_major else tensor, tensor.data_ptr()

    def _note_written(self, array: Any) -> None:
        note_written(array)

    def _enqueue(self, prepared: _core.Prepared) -> None:
        if self.device == "host":
            prepared.run(self._words, 0, 0)
            return
        # Freeing it at once is safe: the allocator reuses memory only in the order of the stream.
        size = prepared.workspace_bytes + WORKSPACE_ALIGNMENT
        workspace = torch.empty(size, dtype=torch.uint8, device=self._place)
        start = workspace.data_ptr()
        # torch.cuda.current_stream() takes longer than a launch.
        stream = torch._C._cuda_getCurrentRawStream(self._place.index)
        prepared.run(self._words, stream, start + -start % WORKSPACE_ALIGNMENT)


def note_written(tensor: torch.Tensor) -> None:
    """Lets autograd notice if it had saved the old values."""
    if not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)
