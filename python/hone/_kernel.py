"""A user's own kernel, from its manifest."""

import os
import warnings
from typing import Any

from hone import _core, _dispatch, _tuning
from hone._calls import call_function
from hone._dispatch import Value
from hone._eager import Function


class Kernel:
    """Reads a manifest and its sources as they are now. Calling it runs the best known config."""

    def __init__(self, manifest: str | os.PathLike[str]) -> None:
        self._op = _core.load_manifest(os.fspath(manifest))
        self._function = Function.of(self._op.signatures[0])
        self._places = {name: place for place, name in enumerate(self._function.arguments)}
        self._fields = self._function.signature.options
        self.name = self._op.name
        for warning in self._op.warnings:
            warnings.warn(warning, stacklevel=2)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None:
        """Run it on arrays that the caller has made, which it writes in place.

        Arguments go in the manifest's order, or by name. A scalar that is left out has the
        manifest's value. Shape fields go by name, unless a scalar or an array's size gives them.
        """
        names = self._function.arguments
        if len(arguments) > len(names):
            raise TypeError(f"{self.name} takes {names}, but {len(arguments)} arguments are given")
        given, fields = [*arguments] + [None] * (len(names) - len(arguments)), {}
        for name, value in keywords.items():
            place = self._places.get(name)
            if place is not None and place < len(arguments):
                raise TypeError(f"{self.name}: {name} is given twice")
            if place is not None:
                given[place] = value
            elif name in self._fields:
                fields[name] = _dispatch.bool_as_int(value)
            else:
                known = list(dict.fromkeys([*names, *self._fields]))
                raise TypeError(f"{self.name} has no argument or field {name!r}. It has {known}")
        call_function(self._function, tuple(given), fields)

    def tune(self, **options: Any) -> _tuning.TuneResult:
        """As hone.tune."""
        return _tuning.tune(self._op, **options)

    def choice(self, *, device: object = "cuda", **shape: Value) -> _dispatch.Choice:
        """As hone.choice."""
        return _dispatch.choice(self._op, device=device, **shape)
