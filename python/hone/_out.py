"""Puts results in the arrays of an `out` argument, by the rules of PyTorch's own functions."""

import warnings
from collections.abc import Sequence
from typing import Any

from hone._arrays import is_tensor


def fill(out: Sequence[Any], results: Sequence[Any]) -> Sequence[Any]:
    """Writes nothing unless every array is fit for its result."""
    if not isinstance(out, (tuple, list)) or len(out) != len(results):
        raise TypeError(f"out must be a tuple of {len(results)} arrays, but is {out!r:.80}")
    for index, result in enumerate(results):
        _check(f"out[{index}]", out[index], result)
    for index, result in enumerate(results):
        if out[index].shape != result.shape:
            if out[index].numel() > 0:
                warnings.warn(
                    f"out[{index}] was resized from {tuple(out[index].shape)} to "
                    f"{tuple(result.shape)}. Pass a tensor of that shape, or an empty one",
                    stacklevel=3,
                )
            out[index].resize_(result.shape)
        out[index][...] = result
    return out


def _check(name: str, array: Any, result: Any) -> None:
    if not (is_tensor(array) if is_tensor(result) else isinstance(array, type(result))):
        raise TypeError(f"{name} must be a {type(result).__name__}, but is {type(array).__name__}")
    if array.dtype != result.dtype:
        raise TypeError(f"{name} must be {result.dtype}, but is {array.dtype}")
    if not is_tensor(array):
        if array.shape != result.shape:
            raise ValueError(f"{name} must have the shape {result.shape}, but has {array.shape}")
        return
    from hone._arrays.pytorch import needs_gradient

    if array.device != result.device:
        raise ValueError(f"{name} must be on {result.device}, but is on {array.device}")
    if needs_gradient((array, result)):
        raise RuntimeError(
            "A call with out= is not differentiable, but an argument requires a gradient. Omit "
            "out=, or call under torch.no_grad()"
        )
