"""One dispatcher for each device, and the cache that they use."""

import numbers
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from hone import _core

Value: TypeAlias = int | float | str

_cache = ""
# Those of an earlier cache stay too, since a captured graph may still use their kernels.
_dispatchers: dict[tuple[str, str], _core.Dispatcher] = {}
_forgetters: list[Callable[[], None]] = []


def set_cache(path: str | os.PathLike[str] | None) -> None:
    """Name the cache file for later calls and tuning.

    With None it is $HONE_CACHE, or else hone/cache.db in the XDG cache folder.
    """
    global _cache
    _cache = "" if path is None else str(Path(path).absolute())
    _forget()


def cache_setting() -> str:
    return _cache


def dispatcher(device: str) -> _core.Dispatcher:
    known = _dispatchers.get((device, _cache))
    if known is not None:
        return known
    # Plain "cuda" is whichever GPU is current, so it is kept under the name of that one.
    made = _core.Dispatcher(device, _cache)
    return _dispatchers.setdefault((made.device, _cache), made)


def refresh() -> None:
    """Make later calls look in the cache again, so that what was tuned since takes effect."""
    for each in list(_dispatchers.values()):
        each.refresh()
    _forget()


def on_refresh(forget: Callable[[], None]) -> None:
    """For whatever else remembers a choice of config."""
    _forgetters.append(forget)


def _forget() -> None:
    for forget in _forgetters:
        forget()


def device_name(device: object) -> str:
    """Take a torch.device too, and "cpu" for the host device."""
    name = str(device)
    return "host" if name == "cpu" else name


def checked_fields(fields: Mapping[str, object]) -> dict[str, Value]:
    checked: dict[str, Value] = {}
    for name, value in fields.items():
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
            raise TypeError(f"{name} must be a number or a string, but is {value!r}")
        if isinstance(value, numbers.Integral):
            checked[name] = int(value)
        else:
            checked[name] = value if isinstance(value, str) else float(value)
    return checked


@dataclass(frozen=True)
class Choice:
    """The config that a call runs with, and why."""

    config: dict[str, Value]
    origin: str
    """One of "tuned", "stale", "nearest" and "default"."""
    tuned_shape: str
    """The problem that the config was tuned for, if any."""
    workspace_bytes: int


def choice(op: str, /, *, device: object = "cuda", **shape: Value) -> Choice:
    """Say which config a call of this shape runs with, and compile it if need be."""
    prepared = dispatcher(device_name(device)).prepare(op, checked_fields(shape), None)
    return Choice(prepared.config, prepared.origin, prepared.tuned_shape, prepared.workspace_bytes)
