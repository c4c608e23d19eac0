"""Turns a path or a dict of arrays into what the native Model takes."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hone._arrays import library_of
from hone._arrays.library import type_name
from hone._dtypes import SHORT_NAMES
from hone.rwkv7 import _native, _pickles

Source = str | os.PathLike[str] | Mapping[str, Any]
# The name, type, shape and address, and whether that is on the GPU.
_Tensor = tuple[str, str, Sequence[int], int, bool]
_FLOATS = ("float16", "bfloat16", "float32", "float64")


@contextlib.contextmanager
def opened(source: Source, device: str) -> Iterator[Path | list[_Tensor]]:
    """A path that C++ reads itself, or tensors whose addresses are good inside the block."""
    held: list[object] = []

    def described(arrays: Mapping[str, Any]) -> list[_Tensor]:
        return [_describe(name, array, device, held) for name, array in arrays.items()]

    if isinstance(source, Mapping):
        yield described(source)
        return
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"source must be a path or a dict of arrays, but is {type_name(source)}")
    if not os.fspath(source):
        raise ValueError("the checkpoint's path is empty")
    path = Path(source)
    files = _native.checkpoint_files(path)
    if not _pickles.is_pickle(files[0]):
        yield path
        return
    tensors = described(_pickles.read(files))
    _native.check_config(path, tensors)
    yield tensors


def _describe(name: str, array: Any, device: str, held: list[object]) -> _Tensor:
    """Adds to `held` what must live for as long as the address is in use."""
    library = library_of(name, array)
    if library.device not in ("host", device):
        raise ValueError(f"{name} must be on {device} or the CPU, but is on {library.device}")
    array, view = library.packed(name, library.detached(array), _FLOATS)
    held += [library, array]
    return name, SHORT_NAMES[view.dtype], array.shape, view.address, library.device != "host"
