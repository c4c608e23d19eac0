"""Checks of the arguments that TriMul and the rest of the pair block have in common."""

import numbers
from collections.abc import Mapping, Sequence

from hone._arrays.library import type_name

USUAL_EPS = 1e-5


def checked_eps(eps: float | None) -> float:
    if eps is not None and not (isinstance(eps, numbers.Real) and 0 <= eps <= 1):
        raise ValueError(f"eps must be a number from 0 to 1, but is {eps!r}")
    return USUAL_EPS if eps is None else float(eps)


def checked_limit(workspace_limit: int | None) -> int:
    if workspace_limit is not None and not (
        isinstance(workspace_limit, numbers.Real) and 1 <= workspace_limit < 2**50
    ):
        raise ValueError(f"workspace_limit must be a number of bytes, but is {workspace_limit!r}")
    return int(workspace_limit or 0)


def yes_or_no(name: str, value: bool) -> str:
    """A flag as an op's field spells it."""
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, but is {value!r:.80}")
    return "yes" if value else "no"


def check_weight_names(
    op: str, weights: object, names: Sequence[str], needed: Sequence[str]
) -> None:
    if not isinstance(weights, Mapping):
        raise TypeError(f"weights must be a dict of arrays, but is {type_name(weights)}")
    missing = [name for name in needed if name not in weights]
    # An unknown one would otherwise be left out without a word.
    unknown = [name for name in weights if name not in names]
    if missing or unknown:
        others = [name for name in names if name not in needed]
        lacks = f" It lacks {missing}." if missing else ""
        has = f" It has {unknown}, which hone.{op} cannot use." if unknown else ""
        raise ValueError(
            f"weights has the wrong keys.{lacks}{has} It must have {list(needed)}, and may have "
            f"{others}"
        )
