"""A whole RWKV-7 model."""

import itertools
import math
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any

from hone import _core, _dispatch, _tuning
from hone._arrays import Call, is_tensor, start_call
from hone._arrays.call import shape_of, type_name
from hone._arrays.dlpack import on_device
from hone._dtypes import SHORT_NAMES, short_name
from hone.rwkv7._signatures import DENSITY
from hone.rwkv7._state import State, core_of, integer

_OP = "rwkv7.model"
_FLOATS = ("float16", "bfloat16", "float32", "float64")
_INTEGERS = tuple(name for name in SHORT_NAMES if "int" in name)


class Model:
    """Token ids and a state in, logits out.

    Args:
        source: A safetensors file, a Hugging Face folder, or a dict of a checkpoint's arrays.
        device: "cuda", "cuda:N" or "host".
        dtype: "f16" or "bf16", for the weights and the activations.
        density: The share of the channel mix's activations that are not zero, for speed only.
    """

    _model: _core.Rwkv7Model
    layers: int
    channels: int
    ffn: int
    vocabulary: int

    def __init__(
        self,
        source: str | os.PathLike[str] | Mapping[str, Any],
        device: object = "cuda",
        dtype: object = "f16",
        *,
        density: float = DENSITY,
    ) -> None:
        dispatcher = _dispatch.dispatcher(_dispatch.device_name(device))
        self.device = dispatcher.device
        self.dtype = short_name("dtype", dtype)
        if not isinstance(density, numbers.Real):
            raise TypeError(f"density must be a number, but is {density!r:.80}")
        if isinstance(source, Mapping):
            # Each holds any copy that it had to make.
            calls = {name: start_call(name, array) for name, array in source.items()}
            tensors = [self._describe(name, source[name], call) for name, call in calls.items()]
            self._model = _core.Rwkv7Model(dispatcher, tensors, self.dtype, density)
        elif isinstance(source, str | os.PathLike):
            self._model = _core.Rwkv7Model(dispatcher, os.fspath(source), self.dtype, density)
        else:
            raise TypeError(
                f"source must be a path or a dict of arrays, but is {type_name(source)}"
            )
        self.layers, self.channels, self.ffn, self.vocabulary = self._model.sizes

    def __repr__(self) -> str:
        return f"<hone.rwkv7.Model {self.layers} x {self.channels}, {self.dtype}, {self.device}>"

    def state(self, batch: int, dtype: object = "f32") -> State:
        """`batch` slots that have seen nothing. `dtype` is "f32", "f16" or "bf16"."""
        return State(self._model.state(integer("batch", batch), short_name("dtype", dtype)))

    def forward(
        self,
        tokens: Any,
        state: State,
        *,
        lengths: Sequence[int] | None = None,
        slots: Sequence[int] | None = None,
        all_logits: bool = False,
        check: bool = True,
    ) -> Any:
        """Feed tokens, which advances the state.

        Args:
            tokens: [B, T] ids; or lists of any lengths; or, with `lengths`, all the ids in a row.
            slots: Each sequence's slot in the state. Without it, there must be B. Unless they are
                checked, they may be an array on the GPU that is never waited for.
            all_logits: Give every position's logits, and not just each sequence's last.
            check: Refuse an id that is out of range, which for ids on a GPU waits for them. Without
                it, and under a graph's capture, such an id makes its sequence's results NaN.

        Returns:
            float32 [B, V]. With `all_logits`, [B, T, V], or [tokens, V] if the lengths were given
            or differ. It is of the tokens' library, and for lists NumPy's.
        """
        core = core_of(state)
        if isinstance(tokens, list | tuple):
            tokens, lengths = _from_lists(tokens, lengths)
        shape = shape_of("tokens", tokens)
        starts = _starts_of(shape, lengths)
        batch = shape[0] if starts is None else len(starts)
        if slots is None and batch != core.slots:
            raise ValueError(
                f"there are {batch} sequences and {core.slots} slots. Say which with slots="
            )
        fields = self._model.shape(batch, math.prod(shape), core, bool(all_logits))

        call = start_call("tokens", tokens)
        call.dtype_of("tokens", tokens, _INTEGERS)
        is_elsewhere = call.device != self.device
        if is_elsewhere and call.device != "host":
            raise ValueError(
                f"tokens must be on {self.device} or the CPU, but are on {call.device}"
            )
        check = call.device == "host" or (check and not call.is_capturing())
        if check:
            ids = call.to_numpy(tokens).astype("int64", order="C")
            self._model.check_tokens(ids)
        if is_elsewhere:
            tokens = tokens.to(self.device) if is_tensor(tokens) else on_device(ids, self.device)
            call = start_call("tokens", tokens)
        if slots is not None and (
            check or not hasattr(slots, "shape") or start_call("slots", slots).device == "host"
        ):
            slots = _integers("slots", slots)
            core.check_slots(slots, batch)

        call.add_output((*(shape if all_logits else [batch]), self.vocabulary))
        call.add_input("tokens", tokens, "int64", cast=True)
        _add_table(call, "lengths", starts, batch)
        _add_table(call, "slots", slots, batch)
        call.add_word(core.address)
        call.add_word(self._model.weights.address)
        call.run(_OP, fields)
        logits = call.results()[0]
        return call.to_numpy(logits) if is_elsewhere and not is_tensor(logits) else logits

    __call__ = forward

    def tune(
        self, state: State, tokens: int = 1, *, batch: int | None = None, **settings: Any
    ) -> _tuning.TuneResult:
        """Tune passes of `batch` sequences, or one for each slot. `settings` are hone.tune()'s.

        It runs on a random model of the same sizes, so it needs as much memory again.
        """
        batch = core_of(state).slots if batch is None else integer("batch", batch)
        tokens = integer("tokens", tokens)
        fields: dict[str, Any] = self._model.shape(batch, batch * tokens, core_of(state), False)
        return _tuning.tune(_OP, device=self.device, **fields, **settings)

    def _describe(
        self, name: str, array: Any, call: Call
    ) -> tuple[str, str, Sequence[int], int, bool]:
        if call.device not in ("host", self.device):
            raise ValueError(f"{name} must be on {self.device} or the CPU, but is on {call.device}")
        dtype, address = call.address_of(
            name, array.detach() if is_tensor(array) else array, _FLOATS
        )
        return name, SHORT_NAMES[dtype], array.shape, address, call.device != "host"


def _add_table(call: Call, name: str, table: Any, batch: int) -> None:
    import numpy

    if table is None:
        call.add_word()
        return
    if isinstance(table, list):
        if call.is_capturing():
            raise ValueError(f"a graph cannot capture {name} from the CPU's memory")
        table = call.from_numpy(numpy.array(table, numpy.int32))
    call.dtype_of(name, table, _INTEGERS)
    if tuple(table.shape) != (batch,):
        raise ValueError(f"{name} must have the shape {(batch,)}, but has {tuple(table.shape)}")
    call.add_input(name, table, "int32", cast=True)
    call.hold(table)


def _integers(name: str, values: Any) -> list[int]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, Sequence):
        raise TypeError(f"{name} must be a list of integers, but is {values!r:.80}")
    return [integer(name, each) for each in values]


def _from_lists(
    sequences: Sequence[Any], lengths: Sequence[int] | None
) -> tuple[Any, Sequence[int] | None]:
    import numpy

    if lengths is not None:
        return numpy.array(_integers("tokens", sequences), numpy.int64), lengths
    if sequences and isinstance(sequences[0], numbers.Integral):
        raise TypeError("tokens must be a list of sequences. For just one, write [tokens]")
    rows = [_integers("each sequence of tokens", each) for each in sequences]
    if len({len(row) for row in rows}) == 1:
        return numpy.array(rows, numpy.int64), None
    return numpy.array([*itertools.chain(*rows)], numpy.int64), [len(row) for row in rows]


def _starts_of(shape: tuple[int, ...], lengths: Sequence[int] | None) -> list[int] | None:
    if lengths is None:
        if len(shape) != 2:
            raise ValueError(f"tokens must have the shape [B, T], but have {shape}")
        return None
    lengths = _integers("lengths", lengths)
    if min(lengths, default=0) < 1:
        raise ValueError("there must be at least one sequence, and a token in each")
    if shape != (sum(lengths),):
        raise ValueError(
            f"the lengths add up to {sum(lengths)}, so tokens must be that many ids in a row, "
            f"with no padding, but have the shape {shape}"
        )
    return [0, *itertools.accumulate(lengths[:-1])]
