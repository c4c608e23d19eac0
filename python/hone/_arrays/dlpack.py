"""Any other array that speaks DLPack, such as NumPy's and JAX's.

DLPack cannot tell a library that its memory is still in use, so on a GPU these calls wait for
their work before they return.
"""

import math
from collections.abc import Sequence
from typing import Any

from hone import _core, _dispatch
from hone._arrays.call import Call, type_name

_CPU, _CUDA, _CUDA_PINNED, _CUDA_MANAGED = 1, 2, 3, 13
_LEGACY_STREAM = 1
_FLOAT_BYTES = 4


def _place_of(name: str, array: Any) -> tuple[int, int]:
    if type_name(array).startswith("jax.") and "Tracer" in type_name(array):
        raise TypeError(f"{name} is a JAX tracer. Call hone outside jax.jit, grad and vmap")
    if not hasattr(array, "__dlpack_device__"):
        raise TypeError(f"{name} must be an array that supports DLPack, but is {type_name(array)}")
    kind, index = array.__dlpack_device__()
    if kind in (_CPU, _CUDA_PINNED):
        return _CPU, 0
    if kind in (_CUDA, _CUDA_MANAGED):
        return _CUDA, index
    raise ValueError(f"{name} must be on a CUDA device or the CPU, but is on DLPack device {kind}")


def _device_name(place: tuple[int, int]) -> str:
    return "host" if place[0] == _CPU else f"cuda:{place[1]}"


class _Output:
    """A finished float32 result in hone's memory, for any library's from_dlpack()."""

    def __init__(self, buffer: _core.Buffer, shape: Sequence[int], place: tuple[int, int]) -> None:
        self._buffer = buffer
        self.shape = tuple(shape)
        self._place = place

    def __dlpack__(self, **_options: object) -> object:
        return self._buffer.export_floats(self.shape, *self._place)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._place


class DLPackCall(Call):
    def __init__(self, name: str, first: Any) -> None:
        self._place = _place_of(name, first)
        self._first = first
        super().__init__(name, _device_name(self._place))

    def add_input(self, name: str, array: Any, *, alignment: int = 4, cast: bool = False) -> None:
        place = _place_of(name, array)
        if place != self._place:
            raise self._wrong_device(name, self._device, _device_name(place))
        view = self._try_view(array)
        dtype = str(getattr(array, "dtype", "of another type"))
        is_float32 = view.is_float32 if view else "float32" in dtype
        if not is_float32 and (not cast or "complex" in dtype):
            raise self._wrong_type(name, dtype, cast)
        if not (view and is_float32 and view.is_contiguous and view.address % alignment == 0):
            view = self._view(self._flat_copy(name, array))
        self._held.append(view)
        self._addresses.append(view.address)

    def add_output(self, shape: Sequence[int]) -> None:
        if self._place[0] == _CPU and hasattr(self._first, "__array_interface__"):
            self._output = self._numpy_output(shape)
            return
        buffer = _core.Buffer(_dispatch.dispatcher(self._device), math.prod(shape) * _FLOAT_BYTES)
        self._output = _Output(buffer, shape, self._place)
        self._addresses.append(buffer.address)

    def result(self) -> Any:
        if isinstance(self._output, _Output) and hasattr(self._first, "__array_namespace__"):
            return self._first.__array_namespace__().from_dlpack(self._output)
        return self._output

    def _enqueue(self, prepared: _core.Prepared) -> None:
        prepared.run(self._addresses, 0, 0)
        _dispatch.dispatcher(self._device).synchronize()

    def _numpy_output(self, shape: Sequence[int]) -> Any:
        # What NumPy takes through DLPack can come out read-only.
        import numpy

        output = numpy.empty(shape, numpy.float32)
        self._addresses.append(output.ctypes.data)
        return output

    def _view(self, array: Any) -> _core.View:
        if self._place[0] == _CUDA:
            return _core.View(array.__dlpack__(stream=_LEGACY_STREAM))
        # nanobind asks for the array itself, which also gets it a read-only one.
        return _core.View(array)

    def _try_view(self, array: Any) -> _core.View | None:
        """None for what DLPack cannot describe, such as odd strides or another byte order."""
        try:
            return self._view(array)
        except (BufferError, TypeError):
            return None

    @staticmethod
    def _flat_copy(name: str, array: Any) -> Any:
        if hasattr(array, "__array_interface__"):
            import numpy

            return numpy.array(array, numpy.float32, order="C")
        if not hasattr(array, "__array_namespace__"):
            raise ValueError(f"{name} must be float32, contiguous and aligned to 16 bytes")
        library = array.__array_namespace__()
        return library.asarray(library.reshape(array, (-1,)), dtype=library.float32, copy=True)
