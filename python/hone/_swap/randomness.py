"""Tells whether some work draws from the global random generators, and undoes its draws."""

import pickle
import random
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

Result = TypeVar("Result")
_PAUSE_SECONDS = 0.02


def watch_draws(work: Callable[[], Result], device: str) -> tuple[Result, bool]:
    """The result, and whether the work draws. It may be done twice."""
    generators: list[tuple[Any, Any]] = [
        (torch.get_rng_state, torch.set_rng_state),
        (random.getstate, random.setstate),
        (np.random.get_state, np.random.set_state),
    ]
    if device != "cpu":
        get, put = torch.cuda.get_rng_state, torch.cuda.set_rng_state
        generators.append((partial(get, device=device), partial(put, device=device)))

    def moved_by(action: Callable[[], Any]) -> tuple[Any, dict[int, Any]]:
        states = [get() for get, _ in generators]
        result = action()
        return result, {
            index: state
            for index, state in enumerate(states)
            if _bytes_of(state) != _bytes_of(generators[index][0]())
        }

    result, moved = moved_by(work)
    if not moved:
        return result, False
    # Another thread's draws must not be undone. Ours stop in a pause, and come again with the work.
    busy = moved_by(partial(time.sleep, _PAUSE_SECONDS))[1]
    ours = (moved.keys() - busy.keys()) & moved_by(work)[1].keys()
    for index in ours:
        generators[index][1](moved[index])
    return result, bool(ours)


def _bytes_of(state: Any) -> bytes:
    return pickle.dumps(state.numpy() if isinstance(state, torch.Tensor) else state)
