"""One dispatcher for each device, and the cache that they use."""

import contextlib
import numbers
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from hone import _core
from hone._dtypes import SHORT_NAMES, plain_name

Value: TypeAlias = int | float | str

_cache = ""
# Those of an earlier cache stay too, since a captured graph may still use their kernels.
_dispatchers: dict[tuple[str, str], _core.Dispatcher] = {}
on_refresh: list[Callable[[], object]] = []
"""For dispatchers that are kept elsewhere."""


@dataclass(eq=False)
class _Pin:
    config: dict[str, Value]
    prepared: dict[object, _core.Prepared] = field(default_factory=dict)
    footprint_bytes: int = 0

    def remember(self, key: object, prepared: _core.Prepared) -> None:
        if self.footprint_bytes + prepared.footprint_bytes > _core.MOST_REMEMBERED_BYTES:
            self.prepared, self.footprint_bytes = {}, 0
        self.prepared[key] = prepared
        self.footprint_bytes += prepared.footprint_bytes


# By the op's name and its manifest, oldest first. Calls read it without the lock.
_pins: dict[tuple[str, str], tuple[_Pin, ...]] = {}
# Those that this thread or task entered itself.
_own_pins: ContextVar[tuple[_Pin, ...]] = ContextVar("hone pins", default=())


class _Shortcuts(_core.Shortcuts):
    """All threads share these, so it keeps only what any thread would choose now."""

    def __init__(self) -> None:
        super().__init__()
        self.lock = threading.RLock()
        self.changes = 0
        self.seen = threading.local()

    def clear(self) -> None:
        with self.lock:
            self.changes += 1
            super().clear()

    def remember(self, *call: Any) -> None:
        with self.lock:
            agree = all(pin.config == pins[0].config for pins in _pins.values() for pin in pins)
            if agree and self.seen.changes == self.changes:
                super().remember(*call)


shortcuts = _Shortcuts()
# Whichever thread held the lock is not in the child.
os.register_at_fork(after_in_child=lambda: setattr(shortcuts, "lock", threading.RLock()))


def set_cache(path: str | os.PathLike[str] | None) -> None:
    """Name the cache file for later calls and tuning.

    With None it is $HONE_CACHE, or else hone/cache.db in the XDG cache folder.
    """
    global _cache
    _cache = "" if path is None else str(Path(path).absolute())
    shortcuts.clear()


@contextlib.contextmanager
def pinned(op: str | os.PathLike[str], /, **config: Value) -> Iterator[None]:
    """Inside this, calls of an op run with one config, and so give the same bits every time.

    Parameters that it leaves out take their defaults. It holds for every thread. Where pins of one
    op overlap, a thread or task follows its own innermost, and one with none follows the latest.
    """
    found = _identity(find_op(op))
    pin = _Pin(checked_fields({name: bool_as_int(value) for name, value in config.items()}))
    with shortcuts.lock:
        _pins[found] = (*_pins.get(found, ()), pin)
        shortcuts.clear()
    try:
        _own_pins.set((*_own_pins.get(), pin))
        yield
    finally:
        _own_pins.set(tuple(other for other in _own_pins.get() if other is not pin))
        with shortcuts.lock:
            _pins[found] = tuple(other for other in _pins[found] if other is not pin)
            if not _pins[found]:
                del _pins[found]
            shortcuts.clear()


def _identity(op: _core.Op) -> tuple[str, str]:
    return op.name, op.manifest


def _pin_of(op: _core.Op) -> _Pin | None:
    pins = _pins.get(_identity(op)) if _pins else None
    if not pins:
        return None
    return next((own for own in reversed(_own_pins.get()) if own in pins), pins[-1])


def pinned_config(op: _core.Op) -> dict[str, Value] | None:
    pin = _pin_of(op)
    return None if pin is None else pin.config


def prepare(op: _core.Op, device: str, shape: Mapping[str, Value]) -> _core.Prepared:
    shortcuts.seen.changes = shortcuts.changes
    pin = _pin_of(op)
    if pin is None:
        return dispatcher(device).prepare(op, shape, None)
    key = (op, device, *shape.items())
    prepared = pin.prepared.get(key)
    if prepared is None:
        prepared = dispatcher(device).prepare(op, shape, pin.config)
        pin.remember(key, prepared)
    return prepared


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
    for action in on_refresh:
        action()
    shortcuts.clear()


def find_op(op: str | os.PathLike[str] | _core.Op) -> _core.Op:
    """By its name, or by the path of its manifest."""
    if isinstance(op, _core.Op):
        return op
    if not isinstance(op, str | os.PathLike):
        raise TypeError(f"op must be a name or the path of a manifest, but is {op!r}")
    return _core.find_op(op) if isinstance(op, str) else _core.load_manifest(os.fspath(op))


def device_name(device: object) -> str:
    """Take a torch.device too, and "cpu" for the host device."""
    name = str(device)
    return "host" if name == "cpu" else name


def bool_as_int(value: Any) -> Any:
    """A bool of Python's, or a single one of any array library's, as 0 or 1."""
    is_bool = isinstance(value, bool) or (
        str(getattr(value, "dtype", "")).endswith("bool") and value.shape == ()
    )
    return int(value) if is_bool else value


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


def shape_fields(op: _core.Op, shape: Mapping[str, object]) -> dict[str, Value]:
    """A built-in op's fields may be spelt as its calls take them: a library's type, or a bool."""

    def respelt(value: object) -> object:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return SHORT_NAMES.get(plain_name(value), value)

    plain = bool_as_int if op.manifest else respelt
    return checked_fields({name: plain(value) for name, value in shape.items()})


@dataclass(frozen=True)
class Choice:
    """The config that a call runs with, and why."""

    config: dict[str, Value]
    origin: str
    """One of "pinned", "tuned", "range", "stale", "nearest", "sibling" and "default"."""
    tuned_shape: str
    """The problem that the config was tuned for, if any."""
    workspace_bytes: int
    source: str
    """The cache file that has that result, or "shipped"."""


def choice(
    op: str | os.PathLike[str] | _core.Op, /, *, device: object = "cuda", **shape: object
) -> Choice:
    """Say which config a call of this shape runs with, and compile it if need be."""
    found = find_op(op)
    prepared = prepare(found, device_name(device), shape_fields(found, shape))
    return Choice(
        prepared.config,
        prepared.origin,
        prepared.tuned_shape,
        prepared.workspace_bytes,
        prepared.source,
    )
