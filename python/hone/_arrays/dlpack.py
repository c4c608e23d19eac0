"""Any other array that speaks DLPack, such as NumPy's and JAX's.

DLPack cannot tell a library that its memory is still in use, so on a GPU these calls wait for
their work before they return.
"""

import math
from collections.abc import Sequence
from typing import Any

from hone import _core, _dispatch
from hone._arrays.jax import any_is_traced, is_jax_array, placed_like
from hone._arrays.library import Library, as_stored, row_major_strides, type_name
from hone._dtypes import bytes_of

_CPU, _CUDA, _CUDA_PINNED, _CUDA_MANAGED = 1, 2, 3, 13
_LEGACY_STREAM = 1


def _place_of(name: str, array: Any) -> tuple[int, int]:
    if any_is_traced([array]):
        raise TypeError(f"{name} is a JAX tracer. Make this call outside jax.jit, grad and vmap")
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"{name} must be an array that supports DLPack, but is {type_name(array)}")
    if is_jax_array(array) and array.is_deleted():
        raise ValueError(f"{name} has been deleted, as happens to an array that is donated to jit")
    kind, index = array.__dlpack_device__()
    if kind in (_CPU, _CUDA_PINNED):
        return _CPU, 0
    if kind in (_CUDA, _CUDA_MANAGED):
        return _CUDA, index
    raise ValueError(f"{name} must be on a CUDA device or the CPU, but is on DLPack device {kind}")


def _device_name(place: tuple[int, int]) -> str:
    return "host" if place[0] == _CPU else f"cuda:{place[1]}"


class _Output:
    """An array in hone's memory, for any library's from_dlpack()."""

    def __init__(
        self,
        device: str,
        shape: Sequence[int],
        dtype: str,
        column_major: bool,
        place: tuple[int, int],
    ) -> None:
        self.buffer = _core.Buffer(_dispatch.dispatcher(device), math.prod(shape) * bytes_of(dtype))
        self.shape = tuple(shape)
        self.dtype = dtype
        self._place = place
        strides = row_major_strides(as_stored(shape, column_major))
        self._strides = as_stored(strides, column_major)

    def __dlpack__(self, **_options: object) -> object:
        return self.buffer.export(self.shape, self._strides, self.dtype, *self._place)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._place


def on_device(array: Any, device: str) -> Any:
    """A contiguous NumPy array's values as a DLPack array on a device."""
    if device == "host":
        return array
    placed = _Output(device, array.shape, array.dtype.name, False, (_CUDA, int(device[5:])))
    placed.buffer.upload(array.ctypes.data)
    return placed


class DLPackLibrary(Library):
    def __init__(self, name: str, first: Any) -> None:
        self._place = _place_of(name, first)
        self._first = first
        # The views must live until the work has been enqueued.
        self._held: list[_core.View] = []
        super().__init__(name, _device_name(self._place))

    def inspect(self, name: str, array: Any) -> _core.ArrayView:
        place = _place_of(name, array)
        if place != self._place:
            raise self._wrong_device(name, self.device, _device_name(place))
        is_writable = getattr(getattr(array, "flags", None), "writeable", True)
        try:
            # Given the array itself, nanobind can also get a read-only one.
            view = _core.View(
                array.__dlpack__(stream=_LEGACY_STREAM) if place[0] == _CUDA else array
            )
        except (BufferError, TypeError):
            # DLPack cannot describe odd strides, another byte order, or the types of ml_dtypes.
            dtype = getattr(getattr(array, "dtype", None), "name", "of an unknown type")
            address = getattr(array, "__array_interface__", {}).get("data", [0])[0]
            return _core.ArrayView(address, dtype, array.shape, None, is_writable)
        self._held.append(view)
        return _core.ArrayView(view.address, view.dtype, view.shape, view.strides, is_writable)

    def from_numpy(self, array: Any) -> Any:
        return on_device(array, self.device)

    def to_numpy(self, array: Any) -> Any:
        import numpy

        if not isinstance(array, _Output):
            return numpy.asarray(array) if hasattr(array, "__array__") else numpy.from_dlpack(array)
        values = numpy.empty(array.shape, array.dtype)
        array.buffer.download(values.ctypes.data)
        return values

    def adopt(self, output: Any) -> Any:
        if isinstance(output, _Output) and hasattr(self._first, "__array_namespace__"):
            if self._place[0] == _CPU and is_jax_array(self._first):
                # DLPack has one CPU, and JAX may have several.
                return placed_like(self._first, self.to_numpy(output))
            return self._first.__array_namespace__().from_dlpack(output)
        return output

    def copy(self, name: str, array: Any, dtype: str) -> Any:
        if hasattr(array, "__array_interface__"):
            import numpy

            return numpy.array(array, dtype, order="C")
        if not hasattr(array, "__array_namespace__"):
            raise ValueError(f"{name} must be {dtype}, contiguous and aligned to 16 bytes")
        library = array.__array_namespace__()
        # JAX, for one, may have no 64-bit types, and would make a narrower copy without an error.
        if bytes_of(dtype) == 8 and str(array.dtype) != dtype:
            return on_device(self.to_numpy(array).astype(dtype, order="C"), self.device)
        flat = library.asarray(
            library.reshape(array, (-1,)), dtype=getattr(library, dtype), copy=True
        )
        return library.reshape(flat, array.shape)

    def empty(self, shape: Sequence[int], dtype: str, column_major: bool) -> tuple[Any, int]:
        if self._place[0] == _CPU and hasattr(self._first, "__array_interface__"):
            # What NumPy takes through DLPack can come out read-only.
            import numpy

            array = numpy.empty(as_stored(shape, column_major), dtype)
            return array.swapaxes(-1, -2) if column_major else array, array.ctypes.data
        output = _Output(self.device, shape, dtype, column_major, self._place)
        return output, output.buffer.address

    def enqueue(self, prepared: _core.Prepared, words: Sequence[int]) -> None:
        prepared.run(words, 0, 0)
        self.finish()

    def finish(self) -> None:
        _dispatch.dispatcher(self.device).synchronize()
