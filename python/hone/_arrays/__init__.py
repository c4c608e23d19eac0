"""The array libraries, behind one interface. None is imported until its arrays turn up."""

import sys
from typing import Any

from hone._arrays.dlpack import DLPackLibrary
from hone._arrays.library import Library

__all__ = ["Library", "is_tensor", "library_of"]


def is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def library_of(name: str, first: Any) -> Library:
    """For a call with this first array."""
    if is_tensor(first):
        from hone._arrays.pytorch import TorchLibrary

        return TorchLibrary(name, first)
    cupy = sys.modules.get("cupy")
    if cupy is not None and isinstance(first, cupy.ndarray):
        from hone._arrays.cupy import CupyLibrary

        return CupyLibrary(name, first)
    return DLPackLibrary(name, first)
