"""CuPy arrays: the current stream, and CuPy's own memory pool."""

from collections.abc import Sequence
from typing import Any

import cupy

from hone import _core
from hone._arrays.call import Call


class CupyCall(Call):
    def __init__(self, name: str, first: Any) -> None:
        self._place = first.device
        super().__init__(name, f"cuda:{first.device.id}")

    def add_input(self, name: str, array: Any, *, alignment: int = 4, cast: bool = False) -> None:
        if not isinstance(array, cupy.ndarray):
            raise self._wrong_library(name, "a cupy.ndarray", array)
        if array.size > 0 and array.device != self._place:
            raise self._wrong_device(name, self._device, f"cuda:{array.device.id}")
        is_float32 = array.dtype == cupy.float32
        if not is_float32 and (not cast or array.dtype.kind == "c"):
            raise self._wrong_type(name, array.dtype, cast)
        if not is_float32 or not array.flags.c_contiguous or array.data.ptr % alignment:
            with self._place:
                array = array.astype(cupy.float32, order="C", copy=True)
        self._held.append(array)
        self._addresses.append(array.data.ptr)

    def add_output(self, shape: Sequence[int]) -> None:
        with self._place:
            self._output = cupy.empty(shape, cupy.float32)
        self._addresses.append(self._output.data.ptr)

    def result(self) -> Any:
        return self._output

    def _enqueue(self, prepared: _core.Prepared) -> None:
        with self._place:
            workspace = cupy.cuda.alloc(prepared.workspace_bytes)
            prepared.run(self._addresses, cupy.cuda.get_current_stream().ptr, workspace.ptr)
