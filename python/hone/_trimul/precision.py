"""cuEquivariance's `precision`."""

import enum
from typing import Any, Literal

from hone._arrays import is_tensor
from hone._arrays.jax import is_jax_array

# TriMulPrecision, whose members' values are taken too.
_NAMES = {-1: "NONE", 0: "DEFAULT", 1: "TF32", 2: "TF32X3", 3: "IEEE", 4: "MXFP8", 5: "BFLOAT16"}


def precision_name(precision: object) -> str:
    name = precision.name if isinstance(precision, enum.Enum) else precision
    if name is None:
        return "NONE"
    if isinstance(name, int) and not isinstance(name, bool):
        name = _NAMES.get(name)
    if isinstance(name, str):
        name = "BFLOAT16" if name.upper() == "BF16" else name.upper()
        if name in list(_NAMES.values()):
            return name
    names = [each.lower() for each in _NAMES.values()]
    raise ValueError(
        f"precision must be None, a TriMulPrecision or one of {names}, but is {precision!r}"
    )


def accuracy_of(precision: str, x: Any) -> Literal["fast", "full"]:
    if precision in ("NONE", "DEFAULT"):
        return "full" if _is_multiplied_in_fp32(x) else "fast"
    return "full" if precision in ("TF32X3", "IEEE") else "fast"


def _is_multiplied_in_fp32(x: Any) -> bool:
    if not is_tensor(x):
        return not hasattr(x, "dtype") or str(x.dtype) not in ("float16", "bfloat16")
    from hone._arrays.pytorch import multiplies_in_fp32

    return multiplies_in_fp32(x)


def in_bfloat16(array: Any) -> Any:
    """NumPy and CuPy have no such type, so their arrays stay as they are."""
    if is_tensor(array):
        return array.bfloat16()
    return array.astype("bfloat16") if is_jax_array(array) else array
