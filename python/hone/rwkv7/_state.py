"""What an RWKV-7 model remembers of its sequences."""

import operator
from typing import Any

from hone._arrays import is_tensor
from hone._arrays.library import type_name
from hone.rwkv7 import _native


class State:
    """One slot for each sequence. Model.state() makes it.

    Passes, reset() and copy_slot() take effect in the order of the calls, on any streams, and do
    not wait. The other calls wait for the device.
    """

    def __init__(self, core: _native.State) -> None:
        self.core = core
        self.slot_shape = tuple(core.slot_shape)
        """[layers, 66, C]: the two token shifts, then 64 by 64 for each head."""

    def __len__(self) -> int:
        return self.core.slots

    def __repr__(self) -> str:
        return f"<hone.rwkv7.State of {len(self)} slots in {self.dtype}>"

    def __copy__(self) -> "State":
        return self.copy()

    def __deepcopy__(self, _memo: object) -> "State":
        return self.copy()

    def __reduce__(self) -> Any:
        raise TypeError("a State is in the device's memory. Pickle what its save() gives instead")

    @property
    def dtype(self) -> str:
        return self.core.type

    def copy(self) -> "State":
        return State(self.core.copy())

    def reset(self, slot: int | None = None, *, stream: object = None) -> None:
        """Forget what one slot has seen, or all of them. A tuned state is put back.

        Args:
            stream: PyTorch's, CuPy's or a handle. hone cannot see the replays of your own graphs.
                So once one has captured this state, the call waits for the device unless you name
                the stream that they run on.
        """
        slot = None if slot is None else integer("slot", slot)
        if stream is not None or not self.core.has_been_captured:
            self.core.reset_on(slot, _handle_of(stream))
        elif slot is None:
            self.core.reset()
        else:
            self.core.reset_slot(slot)

    def copy_slot(
        self, slot: int, source: "State", source_slot: int, *, stream: object = None
    ) -> None:
        """Fill `slot` from a slot of this or another state of the same model and type.

        `stream` is as for reset().
        """
        places = integer("slot", slot), core_of(source), integer("source_slot", source_slot)
        if stream is None and (self.core.has_been_captured or source.core.has_been_captured):
            self.core.copy_slot(*places)
        else:
            self.core.copy_slot_on(*places, _handle_of(stream))

    def save(self, slot: int) -> Any:
        """A slot as a float32 NumPy array, which holds every type's values exactly."""
        import numpy

        return numpy.frombuffer(self.core.save(integer("slot", slot)), numpy.float32).reshape(
            self.slot_shape
        )

    def load(self, slot: int, values: Any) -> None:
        """Fill a slot with what save() gave, from a state of any type.

        A finite value that this state's type cannot hold is refused, and the slot stays as it was.
        """
        import numpy

        if is_tensor(values):
            values = values.detach().cpu()
            # NumPy has no bfloat16.
            if values.is_floating_point() and values.element_size() < 4:
                values = values.float()
        given = numpy.asarray(values)
        if not numpy.can_cast(given.dtype, numpy.float64, "same_kind"):
            raise TypeError(f"a slot holds real numbers, but these are {given.dtype}")
        if given.shape != self.slot_shape:
            raise ValueError(f"a slot has the shape {self.slot_shape}, but this has {given.shape}")
        with numpy.errstate(over="ignore"):
            array = numpy.ascontiguousarray(given, numpy.float32)
        if (is_lost := numpy.isinf(array) & numpy.isfinite(given)).any():
            place = numpy.argwhere(is_lost)[0].tolist()
            raise ValueError(
                f"the value {given[tuple(place)]} at {place} is beyond the range of {self.dtype}"
            )
        self.core.load(integer("slot", slot), array)


def _handle_of(stream: object) -> int:
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", 0 if stream is None else stream))
    if not isinstance(handle, int) or handle < 0:
        raise TypeError(f"stream must be PyTorch's, CuPy's or a handle, but is {stream!r:.80}")
    return handle


def core_of(state: State) -> _native.State:
    if not isinstance(state, State):
        raise TypeError(f"state must be what Model.state() made, but is {type_name(state)}")
    return state.core


def integer(name: str, value: Any) -> int:
    try:
        whole = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, but is {value!r:.80}") from None
    if abs(whole) >= 2**31:
        raise ValueError(f"{whole} is out of range for {name}")
    return whole
