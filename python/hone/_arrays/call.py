"""One call of an op, on the arrays of any library."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from hone import _core, _dispatch
from hone._arrays.memory import MatrixLayout, Memory
from hone._dispatch import Value
from hone._dtypes import bytes_of

_SLOW_ON_THE_HOST_BYTES = 64 << 20


def type_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def shape_of(name: str, array: Any) -> tuple[int, ...]:
    if not hasattr(array, "shape"):
        raise TypeError(f"{name} must be an array, but is {type_name(array)}")
    return tuple(array.shape)


def check_strings(**values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a string, but is {value!r:.80}")


class Call(ABC):
    """Gathers the operands of one call, in order, and runs it."""

    def __init__(self, first_name: str, device: str) -> None:
        self._first_name = first_name
        self.device = device
        self.has_copies = False
        self._words: list[int] = []
        self._outputs: list[Any] = []
        # Copies and views must live until the work has been enqueued.
        self._held: list[object] = []
        self._copied_states: list[tuple[Any, Any]] = []

    @abstractmethod
    def inspect(self, name: str, array: Any) -> Memory:
        """Refuses an array of another library or device than the first."""

    @abstractmethod
    def _copy(self, name: str, array: Any, dtype: str) -> Any:
        """A contiguous and aligned copy."""

    @abstractmethod
    def _empty(self, shape: Sequence[int], dtype: str, column_major: bool) -> tuple[Any, int]:
        """A new array and its address."""

    @abstractmethod
    def _enqueue(self, prepared: _core.Prepared) -> None: ...

    @abstractmethod
    def from_numpy(self, array: Any) -> Any:
        """A contiguous NumPy array's values, where this call can take them."""

    @abstractmethod
    def to_numpy(self, array: Any) -> Any:
        """It waits for the array."""

    def is_capturing(self) -> bool:
        """Whether the call's stream is recording a graph."""
        return False

    def hold(self, array: Any) -> None:
        """Keep an array until the work has been enqueued."""
        self._held.append(array)

    def _note_written(self, array: Any) -> None:  # noqa: B027
        """For a library that keeps track."""

    def dtype_of(self, name: str, array: Any, allowed: Sequence[str]) -> str:
        return self._checked_type(name, self.inspect(name, array), allowed)

    def add_input(
        self,
        name: str,
        array: Any,
        dtype: str = "float32",
        *,
        alignment: int = 1,
        cast: bool = False,
    ) -> None:
        """Add an input, which is copied if it is not contiguous and aligned.

        With `cast`, other real types are converted; without, they are refused.
        """
        memory = self.inspect(name, array)
        if not cast:
            self._checked_type(name, memory, [dtype])
        elif "complex" in memory.dtype:
            raise TypeError(f"{name} must be bool, integer or floating, but is {memory.dtype}")
        if memory.dtype == dtype and _is_ready(memory, alignment):
            self._words.append(memory.address)
        else:
            self._add_copy(name, array, dtype)

    def address_of(self, name: str, array: Any, allowed: Sequence[str]) -> tuple[str, int]:
        """The type of an input, and where it or a contiguous copy lies while this call lasts."""
        dtype = self.dtype_of(name, array, allowed)
        self.add_input(name, array, dtype)
        return dtype, self._words.pop()

    def add_state(self, name: str, array: Any, dtype: str, *, alignment: int = 1) -> None:
        """Add an array that the op writes. If it must be copied, it is also copied back."""
        memory = self._writable(name, array, dtype)
        if _is_ready(memory, alignment):
            self._words.append(memory.address)
        else:
            self._copied_states.append((array, self._add_copy(name, array, dtype)))

    def add_matrices(self, name: str, array: Any, *, written: bool = False) -> MatrixLayout:
        """Add float32 matrices with the strides that they have, if an op can take those."""
        memory = self._writable(name, array, "float32") if written else self.inspect(name, array)
        self._checked_type(name, memory, ["float32"])
        layout = MatrixLayout.of(memory)
        if layout is not None:
            self._words.append(memory.address)
            return layout
        copy = self._add_copy(name, array, "float32")
        if written:
            self._copied_states.append((array, copy))
        return MatrixLayout()

    def add_output(
        self, shape: Sequence[int], dtype: str = "float32", *, column_major: bool = False
    ) -> None:
        array, address = self._empty(shape, dtype, column_major)
        self._outputs.append(array)
        self._words.append(address)

    def add_word(self, bits: int = 0) -> None:
        """Add a scalar's bits, or a 0 for an operand that is left out."""
        self._words.append(bits)

    def move_inputs_last(self, count: int) -> None:
        """For outputs whose form depends on the first `count` operands, but which precede them."""
        self._words = self._words[count:] + self._words[:count]

    def run(self, op: str, shape: Mapping[str, Value]) -> _core.Prepared:
        prepared = _dispatch.prepare(_core.find_op(op), self.device, shape)
        self.run_prepared(prepared)
        return prepared

    def run_prepared(self, prepared: _core.Prepared) -> None:
        if self.device == "host" and prepared.workspace_bytes > _SLOW_ON_THE_HOST_BYTES:
            warnings.warn(
                f"{self._first_name} is on the CPU, where hone emulates a GPU to check its "
                "kernels. At this size that takes minutes or more. Move the arrays to a GPU",
                RuntimeWarning,
                stacklevel=5,
            )
        self._enqueue(prepared)
        for state, copy in self._copied_states:
            state[...] = copy

    def results(self) -> list[Any]:
        """The outputs, as arrays of the same library as the first input."""
        return self._outputs

    def _add_copy(self, name: str, array: Any, dtype: str) -> Any:
        copy = self._copy(name, array, dtype)
        self._held.append(copy)
        self.has_copies = True
        self._words.append(self.inspect(name, copy).address)
        return copy

    def _writable(self, name: str, array: Any, dtype: str) -> Memory:
        memory = self.inspect(name, array)
        self._checked_type(name, memory, [dtype])
        if not memory.is_writable:
            raise ValueError(f"{name} is written, but this {type_name(array)} is read-only")
        if memory.may_overlap_itself():
            raise ValueError(
                f"{name} is written, but its elements share memory, as after a broadcast. Copy it"
            )
        self._note_written(array)
        return memory

    @staticmethod
    def _checked_type(name: str, memory: Memory, allowed: Sequence[str]) -> str:
        if memory.dtype not in allowed:
            raise TypeError(f"{name} must be {' or '.join(allowed)}, but is {memory.dtype}")
        return memory.dtype

    def _wrong_library(self, name: str, expected: str, array: object) -> TypeError:
        return TypeError(
            f"{name} must be {expected}, as {self._first_name} is, but is {type_name(array)}"
        )

    def _wrong_device(self, name: str, expected: object, device: object) -> ValueError:
        return ValueError(
            f"{name} must be on {expected}, as {self._first_name} is, but is on {device}"
        )


def _is_ready(memory: Memory, alignment: int) -> bool:
    return memory.is_contiguous() and memory.address % max(alignment, bytes_of(memory.dtype)) == 0


def as_stored(shape: Sequence[int], column_major: bool) -> tuple[int, ...]:
    return (*shape[:-2], shape[-1], shape[-2]) if column_major else tuple(shape)
