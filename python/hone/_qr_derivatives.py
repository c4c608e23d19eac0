"""The derivatives of A = QR, from Q and R alone. They are PyTorch ops, so they differentiate too.

A wide R is [U V] with U square. For the others U is all of R.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad

from hone._arrays.pytorch import needs_gradient


def _square_part(mode: str, q: Tensor, r: Tensor) -> Tensor:
    if mode == "r":
        raise RuntimeError("The derivative of QR needs Q, which mode 'r' omits. Use mode 'reduced'")
    if r.shape[-2] > r.shape[-1]:
        raise RuntimeError(
            f"A complete Q of {q.shape[-2]} rows for {r.shape[-1]} columns is not unique, so it "
            "has no derivative. Use mode 'reduced'"
        )
    return r.narrow(-1, 0, r.shape[-2])


def save(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    ctx.mode = inputs[1]
    ctx.save_for_backward(*output)


def backward(ctx: Any, dq: Tensor, dr: Tensor) -> tuple[Tensor, None, None]:
    q, r = ctx.saved_tensors
    u = _square_part(ctx.mode, q, r)
    k, n = r.shape[-2:]
    du, dv = dr.split([k, n - k], -1)
    if n > k:
        # V is Q' times the last columns of A, which are Q V.
        dq = dq + q @ (r.narrow(-1, k, n - k) @ dv.mT)
    inner = u @ du.mT - dq.mT @ q
    symmetric = inner.tril() + inner.tril(-1).mT
    da = torch.linalg.solve_triangular(u.mT, dq + q @ symmetric, upper=False, left=False)
    return torch.cat([da, q @ dv], -1) if n > k else da, None, None


def _tangents(mode: str, q: Tensor, r: Tensor, da: Tensor) -> tuple[Tensor, Tensor]:
    u = _square_part(mode, q, r)
    solved = torch.linalg.solve_triangular(u, da.narrow(-1, 0, u.shape[-1]), upper=True, left=False)
    inner = q.mT @ solved
    # Q'dQ is skew-symmetric, and dU U^-1 has nothing below its diagonal.
    skew = inner.tril(-1) - inner.tril(-1).mT
    return solved - q @ (inner - skew), (q.mT @ da - skew @ r).triu()


def check_batched(a: Tensor, axis: int | None) -> None:
    """With vmap's axis, a batch of vectors would pass for one matrix."""
    shape = tuple(size for index, size in enumerate(a.shape) if index != axis)
    if len(shape) < 2:
        raise ValueError(f"Under vmap, a matrix must have the shape [..., m, n], but has {shape}")


class _QR(torch.autograd.Function):  # type: ignore[misc]
    """For eager calls. A custom op's formula has no forward mode, and torch.func refuses it."""

    @staticmethod
    def forward(a: Tensor, mode: str, factor: Callable[[Tensor], list[Tensor]]) -> Any:
        return tuple(factor(a))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
        save(ctx, inputs, output)
        ctx.save_for_forward(*output)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return backward(ctx, *gradients)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        q, r = ctx.saved_tensors
        # PyTorch turns this off here, and an outer jvp would then see a second derivative of zero.
        with forward_ad._set_fwd_grad_enabled(True):
            return _tangents(ctx.mode, q, r, tangents[0])

    @staticmethod
    def vmap(_: Any, axes: Sequence[Any], a: Tensor, mode: str, factor: Any) -> Any:
        check_batched(a, axes[0])
        return _QR.apply(a.movedim(axes[0], 0), mode, factor), (None if mode == "r" else 0, 0)


def needs_function(a: Tensor) -> bool:
    """Whether a call must go through apply(), and not straight to the custom op or the kernel."""
    if forward_ad._current_level >= 0:
        return True
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    # vmap's tensors hide that they require a gradient, and functionalize takes only custom ops.
    transforms = {each.key() for each in _functorch.get_interpreter_stack() or ()}
    if transforms:
        return _functorch.TransformType.Functionalize not in transforms
    return needs_gradient((a,))


# A compiled graph would drop the tangents, so torch.compile must break its graph here.
@torch._disable_dynamo  # type: ignore[untyped-decorator]
def apply(a: Tensor, mode: object, factor: Callable[[Tensor], list[Tensor]]) -> Any:
    return _QR.apply(a, mode, factor)
