import enum
import os
import pathlib
from collections.abc import Callable, Sequence
from typing import Annotated, overload

import numpy
from numpy.typing import NDArray

import hone._core

class TunedLayout(enum.Enum):
    blinkdl = 0

    ai00 = 1

def checkpoint_files(arg: str | os.PathLike, /) -> list[pathlib.Path]: ...
def check_config(
    arg0: str | os.PathLike, arg1: Sequence[tuple[str, str, Sequence[int], int, bool]], /
) -> None: ...

class State:
    @property
    def slots(self) -> int: ...
    @property
    def slot_shape(self) -> list[int]: ...
    @property
    def type(self) -> str: ...
    @property
    def address(self) -> int: ...
    def copy(self) -> State: ...
    def reset(self) -> None: ...
    def reset_slot(self, arg: int, /) -> None: ...
    def copy_slot(self, arg0: int, arg1: State, arg2: int, /) -> None: ...
    def reset_on(self, slot: int | None, stream: int) -> None: ...
    def copy_slot_on(self, arg0: int, arg1: State, arg2: int, arg3: int, /) -> None: ...
    def join(self, arg: int, /) -> None: ...
    @property
    def has_been_captured(self) -> bool: ...
    def save(self, arg: int, /) -> bytearray: ...
    def load(
        self,
        arg0: int,
        arg1: Annotated[NDArray[numpy.float32], dict(order="C", device="cpu", writable=False)],
        /,
    ) -> None: ...
    def check_slots(self, arg0: Sequence[int], arg1: int, /) -> None: ...

def check_sampling(arg0: float, arg1: int, arg2: float, /) -> None: ...
def has_bucket(arg0: int, arg1: int, arg2: bool, /) -> bool: ...

class Model:
    @overload
    def __init__(
        self, arg0: hone._core.Dispatcher, arg1: str | os.PathLike, arg2: str, arg3: float, /
    ) -> None: ...
    @overload
    def __init__(
        self,
        arg0: hone._core.Dispatcher,
        arg1: Sequence[tuple[str, str, Sequence[int], int, bool]],
        arg2: str,
        arg3: float,
        /,
    ) -> None: ...
    @overload
    def with_tuned_state(self, source: str | os.PathLike, layout: TunedLayout | None) -> Model: ...
    @overload
    def with_tuned_state(
        self,
        source: Sequence[tuple[str, str, Sequence[int], int, bool]],
        layout: TunedLayout | None,
    ) -> Model: ...
    @property
    def sizes(self) -> tuple[int, int, int, int]: ...
    @property
    def weights(self) -> hone._core.Buffer: ...
    def state(self, arg0: int, arg1: str, /) -> State: ...
    def shape(
        self, arg0: int, arg1: int, arg2: State, arg3: bool, /
    ) -> dict[str, int | float | str]: ...
    def serve(
        self,
        arg0: int,
        arg1: int,
        arg2: Sequence[int],
        arg3: Sequence[int],
        arg4: int,
        arg5: State,
        arg6: bool,
        arg7: int,
        arg8: Callable,
        /,
    ) -> None: ...
    def prepare(self, arg0: State, arg1: int, arg2: bool, arg3: Callable, /) -> int: ...
    def generate(
        self,
        prompts: Sequence[Sequence[int]],
        max_tokens: int,
        temperature: float,
        top_k: int,
        top_p: float,
        seed: int,
        stop: Sequence[int],
        state: State | None,
        slots: Sequence[int],
        prepare: Callable,
    ) -> list[list[int]]: ...
    def check_tokens(
        self, arg: Annotated[NDArray[numpy.int64], dict(order="C", device="cpu", writable=False)], /
    ) -> None: ...
