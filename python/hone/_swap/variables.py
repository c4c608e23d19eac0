"""Finds the variables outside a module that its forward reads, and tells when one has changed.

It follows the names in the code that a trial runs, from that code's globals and the module's
classes, through attributes, items and closures. That finds some variables that were not read,
which costs only another trial if they change.
"""

import contextvars
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np
import torch

from hone._swap.description import Description, Differs

Result = TypeVar("Result")
Read = Callable[[], Any]

_LIBRARIES = {"torch", "numpy", "hone", *sys.stdlib_module_names}
_SIMPLE = (bool, int, float, str, bytes, type(None))
# An array changes unseen, and a trial's thread has its own values of the other two.
_UNWATCHABLE = (torch.Tensor, np.ndarray, threading.local, contextvars.ContextVar)
_MISSING = object()
_CONTENTS = "[:]"
_MOST_DEPTH = 6
_MOST_ITEMS = 256


class Variables:
    def __init__(self, description: Description, on_change: Callable[[], None]) -> None:
        """`on_change` is called if one changes in a trial, as are_unchanged() will not tell."""
        self._on_change = on_change
        self._classes = set(_classes_in(description))
        self._packages = {_package(base) for each in self._classes for base in each.__mro__}
        self._scopes: dict[CodeType, dict[str, Any]] = {}
        self._names = {"forward"}
        self._optional: set[str] = set()
        """The names that may be looked up where there is no such variable yet."""
        self._seen: dict[tuple[int, str], tuple[Read, Any]] = {}
        self._written: set[tuple[int, str]] = set()
        self._checks: list[tuple[Read, Any]] = []
        self._unwatchable: str | None = None
        self._lock = threading.Lock()

    def are_unchanged(self) -> bool:
        for read, value in self._checks:
            if (now := read()) is not value and not _is_same(now, value):
                return False
        return True

    def watch(self, work: Callable[[], Result]) -> Result | Differs:
        """The result, unless the work uses a variable in a way that no check could follow."""
        with self._lock:
            # The first run may set a variable for good, as a lazy import does.
            for is_last in (False, True):
                sys.settrace(self._notice)
                try:
                    result = work()
                finally:
                    sys.settrace(None)
                if not (changed := self._catch_up(is_last)):
                    break
                self._on_change()
            self._checks = [each for key, each in self._seen.items() if key not in self._written]
        if changed:
            return Differs(f"its forward changes the variable {changed[0]}")
        if name := self._unwatchable:
            return Differs(f"its forward uses {name}, which hone cannot take into account")
        return result

    def _catch_up(self, is_last: bool) -> list[str]:
        """The variables that the work has set. A log or a cache that it fills does not count."""
        changed = []
        for key, (read, value) in self._seen.items():
            if not _is_same(now := read(), value):
                self._seen[key] = read, now
                if key[1] != _CONTENTS:
                    changed.append(key[1])
                if is_last or key[1] == _CONTENTS:
                    self._written.add(key)
        return changed

    def _notice(self, frame: FrameType, _event: str, _argument: Any) -> None:
        """Takes the values before the code runs, so that what it writes shows as a change."""
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in _LIBRARIES or (code := frame.f_code) in self._scopes:
            return
        # Another installed library, such as Triton, has much state that decides no result.
        if "-packages" in code.co_filename and package not in self._packages:
            return
        self._scopes[code] = frame.f_globals
        strings = {each for each in code.co_consts if isinstance(each, str) and each.isidentifier()}
        self._names |= {name for name in (*code.co_names, *strings) if not name.startswith("__")}
        if {"getattr", "hasattr", "environ", "getenv"}.intersection(code.co_names):
            self._optional |= strings
        # A level at a time, so that each object is reached by its shortest path.
        level = [*self._classes]
        for each, scope in self._scopes.items():
            level += self._note(_items(scope, scope.keys() & each.co_names))
        visited: dict[int, Any] = {}
        for _ in range(_MOST_DEPTH):
            fresh = {id(each): each for each in level if id(each) not in visited}
            visited |= fresh
            level = [value for each in fresh.values() for value in self._inside(each)]

    def _note(self, variables: Iterable[tuple[Any, str, Read]]) -> Iterator[Any]:
        """Yields their values."""
        for holder, name, read in variables:
            value = read()
            # A bound method, for one, is made anew each time.
            if _is_same(read(), value):
                self._seen.setdefault((id(holder), name), (read, value))
                if isinstance(value, _UNWATCHABLE) and name in self._names:
                    self._unwatchable = name
                yield value

    def _inside(self, holder: Any) -> Iterator[Any]:
        """Notes what the code may read from `holder`, and yields the values."""
        if holder is os or holder is os.environ:
            yield from self._note(_items(os.environ, self._optional))
        elif isinstance(holder, (dict, list, set, tuple)):
            is_small = len(holder) <= _MOST_ITEMS
            yield from holder if is_small and isinstance(holder, tuple) else ()
            if not isinstance(holder, tuple):
                contents = partial(tuple if is_small else len, holder)
                yield from self._note([(holder, _CONTENTS, contents)])
            if isinstance(holder, dict):
                keys = list(holder) if is_small else holder.keys() & self._names
                yield from self._note(_items(holder, keys))
        elif isinstance(holder, FunctionType) and holder.__code__ in self._scopes:
            yield from (holder.__defaults__, holder.__kwdefaults__)
            cells = zip(holder.__closure__ or (), holder.__code__.co_freevars, strict=True)
            yield from self._note(
                (cell, name, partial(_attribute, cell, "cell_contents")) for cell, name in cells
            )
        if _has_variables(holder):
            names = vars(holder) if isinstance(holder, ModuleType) else dir(holder)
            yield from self._note(
                (holder, name, partial(_attribute, holder, name))
                for name in self._names.intersection(names) | self._optional
                if not isinstance(getattr(type(holder), name, None), (property, cached_property))
            )


def _items(holder: Any, keys: Iterable[Any]) -> list[tuple[Any, str, Read]]:
    return [(holder, str(key), partial(holder.get, key, _MISSING)) for key in keys]


def _attribute(holder: Any, name: str) -> Any:
    try:
        return getattr(holder, name, _MISSING)
    except Exception:
        return _MISSING


def _has_variables(value: Any) -> bool:
    if isinstance(value, (ModuleType, type, FunctionType)):
        return _package(value) not in _LIBRARIES
    return _package(type(value)) != "builtins" and not isinstance(value, _UNWATCHABLE)


def _is_same(now: Any, then: Any) -> bool:
    if now is then or type(now) is not type(then):
        return now is then
    if type(now) is tuple:
        return len(now) == len(then) and all(map(_is_same, now, then))
    return type(now) in _SIMPLE and bool(now == then)


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return str(name).partition(".")[0]


def _classes_in(value: Any) -> Iterator[type]:
    if isinstance(value, type):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _classes_in(item)
