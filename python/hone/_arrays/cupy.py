"""CuPy arrays: the current stream, and CuPy's own memory pool."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import cupy

from hone import _core
from hone._arrays.library import Library, as_stored


class CupyLibrary(Library):
    def __init__(self, name: str, first: Any) -> None:
        self._place = first.device
        super().__init__(name, f"cuda:{first.device.id}")

    def inspect(self, name: str, array: Any) -> _core.ArrayView:
        if not isinstance(array, cupy.ndarray):
            raise self._wrong_library(name, "a cupy.ndarray", array)
        if array.size > 0 and array.device != self._place:
            raise self._wrong_device(name, self.device, f"cuda:{array.device.id}")
        strides = [stride // array.itemsize for stride in array.strides]
        return _core.ArrayView(array.data.ptr, array.dtype.name, array.shape, strides)

    def stream(self) -> int:
        with self._place:
            return int(cupy.cuda.get_current_stream().ptr)

    def is_capturing(self) -> bool:
        stream = cupy.cuda.get_current_stream()
        return bool(stream.ptr != 0 and stream.is_capturing())

    def from_numpy(self, array: Any) -> Any:
        with self._temporaries():
            return cupy.asarray(array)

    def to_numpy(self, array: Any) -> Any:
        return array.get()

    def copy(self, name: str, array: Any, dtype: str) -> Any:
        with self._temporaries():
            return array.astype(dtype, order="C", copy=True)

    def empty(self, shape: Sequence[int], dtype: str, column_major: bool) -> tuple[Any, int]:
        with self._place:
            array = cupy.empty(as_stored(shape, column_major), dtype)
        return array.swapaxes(-1, -2) if column_major else array, array.data.ptr

    def enqueue(self, prepared: _core.Prepared, words: Sequence[int]) -> None:
        with self._place:
            stream = cupy.cuda.get_current_stream().ptr
            if self.is_capturing():
                prepared.run(words, stream, 0)  # hone then allocates within the graph.
                return
            workspace = cupy.cuda.alloc(prepared.workspace_bytes)
            prepared.run(words, stream, workspace.ptr)

    @contextlib.contextmanager
    def _temporaries(self) -> Iterator[None]:
        """CuPy's pool would hand out again what a graph still uses, so a graph gets its own."""
        with self._place:
            allocator = cupy.cuda.malloc_async if self.is_capturing() else cupy.cuda.get_allocator()
            with cupy.cuda.using_allocator(allocator):
                yield
