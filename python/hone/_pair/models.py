"""The whole pair block as AlphaFold-style models have it."""

from collections.abc import Iterable
from typing import Any, Literal

from hone._options import checked_limit


def swap(
    model: Any,
    skip: Iterable[str] = (),
    *,
    accuracy: Literal["fast", "full"] = "fast",
    workspace_limit: int | None = None,
) -> list[str]:
    """Make a PyTorch model's TriMuls, triangle attentions and transitions run on hone.

    They are found by the names that OpenFold, Protenix and Boltz give their layers, and each
    forward is compared with hone's on made-up weights. A module that differs stays as it is, and a
    warning gives the reason. An attention or a transition that needs a gradient runs its original
    forward.

    Args:
        model: It is changed in place, and keeps its modules, parameters and hooks.
        skip: Names of modules to leave alone with all that they hold. `*` matches anything.
        accuracy: As for hone.trimul. Only TriMul has "full", so that swaps nothing else.
        workspace_limit: As for hone.trimul and hone.triangle_attention_update.

    Returns:
        The names of the modules that it swapped.
    """
    from hone._pair.module import LAYERS
    from hone._swap import swapping
    from hone._trimul.module import TRIMULS

    families = [TRIMULS] if accuracy == "full" else [TRIMULS, LAYERS]
    return swapping.swap(model, families, skip, accuracy, checked_limit(workspace_limit))
