"""The array libraries, behind one interface. None is imported until its arrays turn up."""

import sys
from typing import Any

from hone._arrays.call import Call
from hone._arrays.dlpack import DLPackCall

__all__ = ["Call", "is_tensor", "start_call"]


def is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def start_call(name: str, first: Any) -> Call:
    """A call in the library, and on the device, of its first array."""
    if is_tensor(first):
        from hone._arrays.pytorch import TorchCall

        return TorchCall(name, first)
    cupy = sys.modules.get("cupy")
    if cupy is not None and isinstance(first, cupy.ndarray):
        from hone._arrays.cupy import CupyCall

        return CupyCall(name, first)
    return DLPackCall(name, first)
