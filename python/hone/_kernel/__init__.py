"""A user's own kernel, from its manifest."""

import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from hone import _core, _dispatch, _tuning
from hone._calls import call_function
from hone._dispatch import Value
from hone._eager import user_function
from hone._kernel.arguments import Arguments
from hone._kernel.example import example_of
from hone._kernel.inline import saved


class Kernel:
    """Reads a manifest and its sources as they are now. Calling it runs the best known config.

    `manifest` is the path of a JSON file, or a dict with the same keys. The paths in a dict are
    relative to the working directory.
    """

    def __init__(self, manifest: str | os.PathLike[str] | Mapping[str, Any]) -> None:
        path = saved(manifest) if isinstance(manifest, Mapping) else manifest
        self._op = _core.load_manifest(os.fspath(path))
        self._function = user_function(self._op)
        self._arguments = Arguments(self._function)
        self.name = self._op.name
        self.path = self._op.manifest
        """The manifest's file, for hone.pinned and the `hone` command."""
        for warning in self._op.warnings:
            warnings.warn(warning, stacklevel=2)

    def __fspath__(self) -> str:
        return self.path

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None:
        """Run it on arrays that the caller has made, which it writes in place.

        Arguments go in the manifest's order, or by name. A scalar that is left out has the
        manifest's value. Shape fields go by name, unless a scalar or an array's size gives them.
        """
        left_out = None if keywords else self._arguments.left_out.get(len(arguments))
        if left_out is None:
            call_function(self._function, *self._arguments.in_order(arguments, keywords))
        else:
            call_function(self._function, arguments + left_out, keywords)

    def tune(
        self, /, *arguments: Any, reference: Callable[..., Any] | None = None, **keywords: Any
    ) -> _tuning.TuneResult:
        """As hone.tune. Given the arguments of a call, it tunes on copies of those.

        `reference` gets, by name, the arguments and the shape fields that it asks for. It returns
        the right values of what the kernel writes: one array, a tuple in the manifest's order, or a
        dict by name. If it returns None, it has written them in place. Without it, the manifest's
        reference counts. `device` defaults to that of the arrays.
        """
        if not arguments and not self._arguments.has_an_array(keywords):
            if reference is not None:
                raise TypeError("a reference function needs the arrays of a call to work on")
            return _tuning.tune(self._op, **keywords)
        settings = {name: keywords.pop(name) for name in _tuning.SETTINGS if name in keywords}
        given, fields = self._arguments.in_order(arguments, keywords)
        example = example_of(self._function, self._arguments, given, fields, reference)
        settings.setdefault("device", example.device)
        return _tuning.tune_op(self._op, example.fields, example.data, **settings)

    def tune_range(self, /, **keywords: Any) -> _tuning.RangeResult:
        """As hone.tune_range."""
        return _tuning.tune_range(self._op, **keywords)

    def choice(self, *, device: object = "cuda", **shape: Value) -> _dispatch.Choice:
        """As hone.choice."""
        return _dispatch.choice(self._op, device=device, **shape)
