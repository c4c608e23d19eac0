from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

_Value: TypeAlias = int | float | str

__version__: str

class Operand:
    name: str
    role: str
    type: str
    extents: list[int]
    alignment: int
    sample: int
    fields: list[str]
    depends_on: list[str]

class Op:
    name: str
    manifest: str
    warnings: list[str]
    fields: list[str]
    operands: list[Operand]
    def describe(
        self, shape: Mapping[str, _Value], /
    ) -> tuple[dict[str, _Value], list[Operand]]: ...
    def check(self, shape: Mapping[str, _Value], /) -> None: ...

def find_op(name: str, /) -> Op: ...
def load_manifest(path: str, /) -> Op: ...

class Prepared:
    @property
    def source(self) -> str: ...
    @property
    def operands(self) -> list[Operand]: ...
    @property
    def config(self) -> dict[str, _Value]: ...
    @property
    def origin(self) -> str: ...
    @property
    def tuned_shape(self) -> str: ...
    @property
    def workspace_bytes(self) -> int: ...
    def run(self, addresses: Sequence[int], stream: int, workspace: int, /) -> None: ...

class Dispatcher:
    def __init__(self, device: str, cache: str, /) -> None: ...
    @property
    def device(self) -> str: ...
    def prepare(
        self, op: Op, shape: Mapping[str, _Value], config: Mapping[str, _Value] | None
    ) -> Prepared: ...
    def refresh(self) -> None: ...
    def synchronize(self) -> None: ...

class Shortcuts:
    def set_hooks(
        self,
        plain_types: Sequence[type],
        objections: Sequence[Callable[[], bool]],
        is_grad_enabled: Callable[[], bool],
        note_written: Callable[[Any], None],
        /,
    ) -> None: ...
    def remember(
        self,
        op: object,
        hint: object,
        tensors: tuple[Any, ...],
        prepared: Prepared,
        makers: Sequence[Callable[[], Any]],
        workspace: Callable[[], Any] | None,
        stream: Callable[[], int] | None,
        written: Sequence[int],
        scalars: Sequence[int],
    ) -> None: ...
    def clear(self) -> None: ...
    def run(self, op: object, hint: object, tensors: tuple[Any, ...], /) -> list[Any] | None: ...

class Trial:
    config: dict[str, _Value]
    status: str
    time_us: float | None
    error: float | None
    message: bytes

class TuneResult:
    op: str
    device: str
    shape: dict[str, _Value]
    config: dict[str, _Value]
    time_us: float
    default_time_us: float | None
    trials: list[Trial]
    warning: str

def tune(
    op: Op,
    shape: Mapping[str, _Value],
    device: str,
    cache: str,
    budget: float,
    evaluations: int | None,
    timeout: float,
    report: Callable[[float, str, int, float | None], object],
) -> TuneResult: ...

class View:
    def __init__(self, capsule: object, /) -> None: ...
    @property
    def address(self) -> int: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def strides(self) -> list[int]: ...
    @property
    def dtype(self) -> str: ...

class Buffer:
    def __init__(self, dispatcher: Dispatcher, size: int, /) -> None: ...
    @property
    def address(self) -> int: ...
    def upload(self, source: int, /) -> None: ...
    def download(self, destination: int, /) -> None: ...
    def export(
        self,
        shape: Sequence[int],
        strides: Sequence[int],
        dtype: str,
        device_type: int,
        device_index: int,
        /,
    ) -> object: ...

class Rwkv7State:
    @property
    def slots(self) -> int: ...
    @property
    def slot_shape(self) -> list[int]: ...
    @property
    def type(self) -> str: ...
    @property
    def address(self) -> int: ...
    def copy(self) -> Rwkv7State: ...
    def reset(self) -> None: ...
    def reset_slot(self, slot: int, /) -> None: ...
    def copy_slot(self, slot: int, source: Rwkv7State, source_slot: int, /) -> None: ...
    def save(self, slot: int, /) -> bytearray: ...
    def load(self, slot: int, values: object, /) -> None: ...
    def check_slots(self, slots: Sequence[int], sequences: int, /) -> None: ...

class Rwkv7Model:
    def __init__(
        self,
        dispatcher: Dispatcher,
        source: str | Sequence[tuple[str, str, Sequence[int], int, bool]],
        dtype: str,
        density: float,
        /,
    ) -> None: ...
    @property
    def sizes(self) -> tuple[int, int, int, int]: ...
    @property
    def weights(self) -> Buffer: ...
    def state(self, slots: int, dtype: str, /) -> Rwkv7State: ...
    def shape(
        self, sequences: int, rows: int, state: Rwkv7State, gives_all: bool, /
    ) -> dict[str, _Value]: ...
    def check_tokens(self, tokens: object, /) -> None: ...
