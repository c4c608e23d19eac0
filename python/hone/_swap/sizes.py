"""Checks that a forward does at a call's sizes what it did in its small trial."""

import warnings
from typing import Any

import torch

from hone._swap.comparison import (
    SIXTEEN_BIT_TOLERANCE,
    TOLERANCES,
    match_gradients,
    with_default_kernels,
)
from hone._swap.description import Description, Differs
from hone._swap.memory import Memory
from hone._swap.stand_in import Call, CannotRun, OutOfMemory, run_stand_in
from hone._swap.traces import Trace, exact, trace
from hone._swap.trials import Maker

Pairs = tuple[Any, ...]
"""The shape of x without its channels."""

# Each is just past a likely threshold.
_SMALLER_NS = [2**power + 1 for power in range(4, 12)]
# Another library's kernel may round to 16 bits whatever it is given.
_KERNEL_TOLERANCE = 2e-2
# How much further out than the whole result a single pair may be.
_PAIR_ALLOWANCE = 10


def check_size(
    memory: Memory, make: Maker, behaviour: Any, call: Call, device: str, pairs: Pairs
) -> bool | Differs:
    """True if `behaviour` holds for these sizes, and for all that their symbols can still be."""
    if torch.SymInt not in map(type, pairs):
        return memory.recall(
            (call, device, pairs),
            device,
            lambda: _check(memory, make, behaviour, call, device, pairs),
        )
    present = tuple(size.node.hint if isinstance(size, torch.SymInt) else size for size in pairs)
    if None in present:
        return Differs("its sizes depend on data")
    found = check_size(memory, make, behaviour, call, device, present)
    if found is True:
        holds_for_others = isinstance(memory.attempt(trace, call, device, make, pairs), Trace)
    else:
        # The original is right at any size, but after CannotRun hone may yet take the call.
        holds_for_others = not isinstance(found, CannotRun)
    if not holds_for_others:
        exact(pairs)
    return found


def _check(
    memory: Memory, make: Maker, behaviour: Any, call: Call, device: str, pairs: Pairs
) -> bool | Differs:
    """The trial is at the smallest N at which the forward makes the same operations."""
    if 0 in pairs:
        return True
    smaller = [(*pairs[:-2], n, n) for n in _SMALLER_NS if n < pairs[-1]]
    if smaller and isinstance(real := memory.attempt(trace, call, device, make, pairs), Trace):
        for each in smaller:
            other = memory.find(trace, call, device, make, each)
            if isinstance(other, Trace) and other.matches(real):
                pairs = each
                break
    found = memory.find(_try, call, device, make, behaviour, pairs)
    if isinstance(found, OutOfMemory):
        warnings.warn(
            f"hone lacks the memory to try {memory.description[0].__name__} at the sizes {pairs}",
            RuntimeWarning,
            stacklevel=1,
        )
    return found


def _try(
    description: Description, call: Call, device: str, make: Maker, behaviour: Any, pairs: Pairs
) -> bool:
    tolerance = TOLERANCES[device.partition(":")[0]]
    if call != with_default_kernels(description, call):
        tolerance = _KERNEL_TOLERANCE
    # A path may take only fp32 or only 16 bits, and then one type must speak for the other.
    tolerances = {call.dtype: SIXTEEN_BIT_TOLERANCE} | {torch.float32: tolerance}
    failures = []
    for dtype, allowed in tolerances.items():
        try:
            _compare(
                description, call._replace(dtype=dtype), device, make, behaviour, pairs, allowed
            )
        except CannotRun as reason:
            failures.append(type(reason)(str(reason)))
        except torch.OutOfMemoryError:
            failures.append(OutOfMemory())
    if len(failures) == len(tolerances):
        raise failures[0]
    return True


def _compare(
    description: Description,
    call: Call,
    device: str,
    make: Maker,
    behaviour: Any,
    pairs: Pairs,
    tolerance: float,
) -> None:
    made = make(description, call.inputs, pairs, device, call.dtype == torch.float32)
    y, writes_x, returns_x, gradients = run_stand_in(description, call, made, device)
    if (writes_x, returns_x) != (behaviour.writes_x, behaviour.returns_x):
        raise Differs(f"it treats its input in another way at the sizes {pairs}")
    errors, norms = [], []
    for where, update in made.strips(behaviour.wiring, torch.float32):
        difference = y[where] - update - behaviour.residual * made.x[where]
        errors.append(difference.norm(dim=-1).flatten())
        norms.append(update.norm(dim=-1).flatten())
    error, allowed = torch.cat(errors), tolerance * torch.cat(norms).norm()
    # One wrong row at the end of a chunk would be lost in the norm of a large result.
    worst = error.max() * len(error) ** 0.5 / _PAIR_ALLOWANCE
    if not (error.norm() <= allowed and worst <= allowed):
        raise Differs(f"its result at the sizes {pairs} is not {made.layer}'s")
    if gradients and call.dtype == torch.float32:
        match_gradients(gradients, made, behaviour.wiring, behaviour.residual, tolerance)
