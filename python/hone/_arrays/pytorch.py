"""PyTorch tensors: the current stream, and PyTorch's own allocator."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from hone import _core
from hone._arrays.library import Library, as_stored

WORKSPACE_ALIGNMENT = 256
PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def needs_gradient(arguments: Iterable[Any]) -> bool:
    return torch.is_grad_enabled() and any(
        isinstance(each, torch.Tensor) and each.requires_grad for each in arguments
    )


def refuse_gradients(op: str, operands: Iterable[tuple[str, Any]]) -> None:
    if not torch.is_grad_enabled():
        return
    for name, tensor in operands:
        if isinstance(tensor, torch.Tensor) and tensor.requires_grad:
            raise RuntimeError(
                f"{name} requires a gradient, which hone's {op} does not compute. Call it "
                f"under torch.no_grad() or torch.inference_mode(), or detach {name}"
            )


class _NoTangent(torch.autograd.Function):  # type: ignore[misc]
    """Finds a tangent under any nesting of transforms, since PyTorch then asks for its jvp."""

    generate_vmap_rule = True

    @staticmethod
    def forward(tensor: torch.Tensor, _: str) -> torch.Tensor:
        return tensor.new_empty(0)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: torch.Tensor) -> None:
        ctx.message = inputs[1]

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> None:
        raise RuntimeError(ctx.message)


@torch._disable_dynamo  # type: ignore[untyped-decorator]
def refuse_tangents(op: str, operands: Iterable[tuple[str, Any]]) -> None:
    """A custom op would drop them, and the derivative would come out as zero."""
    for name, tensor in operands:
        if isinstance(tensor, torch.Tensor) and tensor.is_floating_point():
            _NoTangent.apply(
                tensor, f"{name} carries a tangent, and hone's {op} has no forward-mode derivative"
            )


def needs_custom_op(first: torch.Tensor, tensors: Sequence[Any]) -> bool:
    """Whether something is watching the call, or a tensor's memory may not be what it seems."""
    return bool(
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or first.is_meta
        or any(type(t) not in PLAIN_TYPES and isinstance(t, torch.Tensor) for t in tensors)
        or torch.overrides.has_torch_function((first,))
    )


def multiplies_in_fp32(x: Any) -> bool:
    """Whether PyTorch is set to keep all of fp32's bits in products with x."""
    kind = "cuda" if x.is_cuda else "cpu"
    return x.dtype == torch.float32 and not torch.is_autocast_enabled(kind) and not _allows_tf32()


def autocast_type(x: Any) -> str:
    """The name of x's type, or for fp32 of the type that autocast gives its products."""
    kind = "cuda" if x.is_cuda else "cpu"
    is_cast = x.dtype == torch.float32 and torch.is_autocast_enabled(kind)
    return str(torch.get_autocast_dtype(kind) if is_cast else x.dtype).removeprefix("torch.")


def multiplies_in_bf16(x: Any) -> bool:
    return autocast_type(x) == "bfloat16"


def _allows_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    # From PyTorch 2.9, reading the older switch raises an error once the newer one has been set.
    newer = getattr(matmul, "fp32_precision", None)
    return bool(matmul.allow_tf32 if newer is None else newer == "tf32")


# What torch.compiler.assume_constant_result does, without the seconds that it takes to import the
# compiler. That has a guard of its own on this setting.
vars(_allows_tf32)["_dynamo_marked_constant"] = True


def _dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def meta_view(tensor: torch.Tensor) -> _core.ArrayView:
    """Of a tensor that need have no memory. A size that is a symbol counts as 1."""
    shape = [size if type(size) is int else 1 for size in tensor.shape]
    return _core.ArrayView(0, _dtype_name(tensor), shape, None)


class TorchLibrary(Library):
    def __init__(self, name: str, first: torch.Tensor) -> None:
        self._place = first.device
        if not (first.is_cuda or first.is_cpu):
            raise ValueError(
                f"{name} must be on a CUDA device or the CPU, but is on {first.device}"
            )
        super().__init__(name, f"cuda:{first.device.index}" if first.is_cuda else "host")

    def inspect(self, name: str, array: Any) -> _core.ArrayView:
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
        strides = None if array.is_neg() or array.is_conj() else array.stride()
        return _core.ArrayView(address, _dtype_name(array), array.shape, strides)

    def stream(self) -> int:
        return 0 if self.device == "host" else torch.cuda.current_stream(self._place).cuda_stream

    def is_capturing(self) -> bool:
        return self.device != "host" and bool(torch.cuda.is_current_stream_capturing())

    def from_numpy(self, array: Any) -> Any:
        return torch.tensor(array).to(self._place, non_blocking=True)

    def to_numpy(self, array: Any) -> Any:
        return array.cpu().numpy()

    def detached(self, array: Any) -> Any:
        return array.detach()

    def to_bytes(self, array: Any) -> bytes:
        # NumPy has no bf16 and no 8-bit floats.
        return super().to_bytes(array.reshape(-1).view(torch.uint8))

    def copy(self, name: str, array: Any, dtype: str) -> Any:
        return self.empty(array.shape, dtype, False)[0].copy_(array)

    def empty(self, shape: Sequence[int], dtype: str, column_major: bool) -> tuple[Any, int]:
        stored = as_stored(shape, column_major)
        tensor = torch.empty(stored, dtype=getattr(torch, dtype), device=self._place)
        return tensor.mT if column_major else tensor, tensor.data_ptr()

    def note_written(self, array: Any) -> None:
        if isinstance(array, torch.Tensor):
            torch.autograd.graph.increment_version(array)

    def enqueue(self, prepared: _core.Prepared, words: Sequence[int]) -> None:
        if self.device == "host":
            prepared.run(words, 0, 0)
            return
        # Freeing it at once is safe: the allocator reuses memory only in the order of the stream.
        size = prepared.workspace_bytes + WORKSPACE_ALIGNMENT
        workspace = torch.empty(size, dtype=torch.uint8, device=self._place)
        start = workspace.data_ptr()
        prepared.run(words, self.stream(), start + -start % WORKSPACE_ALIGNMENT)
