"""A whole RWKV-7 model."""

import copy
import itertools
import math
import numbers
import secrets
from collections.abc import Mapping, Sequence, Set
from typing import Any

from hone import _core, _dispatch, _eager, _tuning
from hone._arrays import Library, is_tensor, library_of
from hone._arrays.dlpack import on_device
from hone._arrays.library import contiguous_view, shape_of
from hone._dtypes import LONG_NAMES, SHORT_NAMES, bytes_of, short_name
from hone.rwkv7 import _native
from hone.rwkv7._sampling import checked_sampling
from hone.rwkv7._source import Source, opened
from hone.rwkv7._state import State, core_of, integer

DENSITY = 0.12
_OP = "rwkv7.model"
_INTEGERS = tuple(name for name in SHORT_NAMES if "int" in name)


class Model:
    """Token ids and a state in, logits out.

    Args:
        source: A .pth or safetensors file, a Hugging Face folder, or a dict of a checkpoint's
            arrays. If it holds a tuned state too, sequences start from that.
        device: "cuda", "cuda:N" or "host".
        dtype: "f16" or "bf16", for the weights and the activations.
        density: The share of the channel mix's activations that are not zero, for speed only.
    """

    _model: _native.Model
    layers: int
    channels: int
    ffn: int
    vocabulary: int
    _weight_count: int

    def __init__(
        self,
        source: Source,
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
        with opened(source, self.device) as checkpoint:
            self._model = _native.Model(dispatcher, checkpoint, self.dtype, density)
        self.layers, self.channels, self.ffn, self.vocabulary = self._model.sizes
        self._weight_count = self._model.weights.size // bytes_of(LONG_NAMES[self.dtype])

    def __repr__(self) -> str:
        return f"<hone.rwkv7.Model {self.layers} x {self.channels}, {self.dtype}, {self.device}>"

    def with_tuned_state(self, source: Source, *, layout: str | None = None) -> "Model":
        """A model that shares these weights, and whose sequences start from a tuned state.

        Args:
            source: A .pth or safetensors file, or a dict, of each layer's blocks.I.att.time_state.
            layout: "blinkdl" if each head's matrix is [value, key], or "ai00" if it is transposed.
                A .pth file or a dict is taken as the first, and safetensors named .st or .state as
                the second. Other safetensors files need it.
        """
        layouts = _native.TunedLayout.__members__
        if layout not in (None, *layouts):
            raise ValueError(f"layout must be 'blinkdl' or 'ai00', but is {layout!r:.80}")
        tuned = copy.copy(self)
        with opened(source, self.device) as state:
            tuned._model = self._model.with_tuned_state(state, layouts[layout] if layout else None)
        return tuned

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
        lengths = _checked_lengths(shape, lengths)
        batch = shape[0] if lengths is None else len(lengths)
        if slots is None and batch != core.slots:
            raise ValueError(
                f"there are {batch} sequences and {core.slots} slots. Say which with slots="
            )
        gives_all = bool(all_logits)
        fields = self._model.shape(batch, math.prod(shape), core, gives_all)

        library = library_of("tokens", tokens)
        library.inspect_as("tokens", tokens, _INTEGERS)
        is_elsewhere = library.device != self.device
        if is_elsewhere and library.device != "host":
            raise ValueError(
                f"tokens must be on {self.device} or the CPU, but are on {library.device}"
            )
        check = library.device == "host" or (check and not library.is_capturing())
        if check:
            ids = library.to_numpy(tokens).astype("int64", order="C")
            self._model.check_tokens(ids)
        if is_elsewhere:
            # A blocking copy would wait for the stream, and the caller may reuse pinned memory.
            if is_tensor(tokens):
                tokens = tokens.clone().to(self.device, non_blocking=True)
            else:
                tokens = on_device(ids, self.device)
            library = library_of("tokens", tokens)
        if slots is not None and (
            check or not hasattr(slots, "shape") or library_of("slots", slots).device == "host"
        ):
            slots = _integers("slots", slots)
            core.check_slots(slots, batch)

        # A caller's graph has one shape and memory of its own, so padding would gain it nothing.
        if library.is_capturing() or not _native.has_bucket(batch, math.prod(shape), gives_all):
            logits = self._exact_pass(library, tokens, lengths, slots, core, fields)
        else:
            logits = self._padded_pass(library, tokens, lengths, slots, core, gives_all)
        return library.to_numpy(logits) if is_elsewhere and not is_tensor(logits) else logits

    __call__ = forward

    def _exact_pass(
        self,
        library: Library,
        tokens: Any,
        lengths: Sequence[int] | None,
        slots: Any,
        core: _native.State,
        fields: Mapping[str, object],
    ) -> Any:
        starts = None if lengths is None else [0, *itertools.accumulate(lengths[:-1])]
        tables = _table(library, "lengths", starts), _table(library, "slots", slots)
        memory = (
            contiguous_view(core.address, LONG_NAMES[core.type], [core.slots, *core.slot_shape]),
            contiguous_view(
                self._model.weights.address, LONG_NAMES[self.dtype], [self._weight_count]
            ),
        )
        function = _eager.BUILT_IN[f"{_OP}_all" if fields["logits"] == "all" else _OP]
        core.join(library.stream())
        (logits,) = _eager.run(function, (tokens, *tables, *memory), fields).outputs
        core.join(library.stream())
        return logits

    def _padded_pass(
        self,
        library: Library,
        tokens: Any,
        lengths: Sequence[int] | None,
        slots: Any,
        core: _native.State,
        gives_all: bool,
    ) -> Any:
        shape = tuple(tokens.shape)
        lengths = [shape[1]] * shape[0] if lengths is None else lengths
        # The names keep any copies alive until the pass is enqueued.
        tokens, tokens_view = library.packed("tokens", tokens, _INTEGERS, "int64")
        slots_address = 0
        if slots is not None and not isinstance(slots, list):
            if (given := tuple(slots.shape)) != (len(lengths),):
                raise ValueError(f"slots must have the shape ({len(lengths)},), but has {given}")
            slots, slots_view = library.packed("slots", slots, _INTEGERS, "int32")
            slots_address = slots_view.address
        rows = shape if gives_all else (len(lengths),)
        logits, address = library.empty((*rows, self.vocabulary), "float32", False)
        self._model.serve(
            address,
            tokens_view.address,
            lengths,
            slots if isinstance(slots, list) else [],
            slots_address,
            core,
            gives_all,
            library.stream(),
            self._prepared,
        )
        library.finish()
        return library.adopt(logits)

    def _prepared(self, op: str, fields: Mapping[str, _dispatch.Value]) -> _core.Prepared:
        prepared = _dispatch.prepare(_core.find_op(op), self.device, fields)
        if self.device == "host":
            _eager.warn_if_slow_on_the_host("the model", prepared.workspace_bytes, 5)
        return prepared

    def prepare(self, state: State, max_tokens: int, *, all_logits: bool = False) -> int:
        """Ready every plan for passes on this state of up to `max_tokens`, over all sequences.

        Such passes then never bind a plan, record a graph or grow the scratch memory. It changes no
        slot, waits for the device, and returns the number of plans.
        """
        max_tokens = integer("max_tokens", max_tokens)
        return self._model.prepare(core_of(state), max_tokens, bool(all_logits), self._prepared)

    def generate(
        self,
        prompts: Any,
        max_tokens: int = 256,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
        stop: Sequence[int] = (),
        state: State | None = None,
        slots: Sequence[int] | None = None,
    ) -> list[list[int]]:
        """Continue each prompt, and return its new ids. The loop runs on the device.

        Args:
            prompts: Lists of ids, of any lengths.
            temperature: As for sample(), like `top_k` and `top_p`. 0 is greedy.
            seed: The same call with the same seed gives the same ids. Without one, calls differ.
            stop: A sequence ends with the first of these ids that it draws.
            state: To go on from. It ends up having seen each prompt, and all its new ids but the
                last. `slots` are as for forward().
        """
        prompts = prompts.tolist() if hasattr(prompts, "tolist") else prompts
        if not isinstance(prompts, Sequence) or any(isinstance(p, str | int) for p in prompts):
            raise TypeError("prompts must be a list of lists of ids. For just one, write [ids]")
        seed = secrets.randbits(64) if seed is None else seed
        if not isinstance(seed, numbers.Integral):
            raise TypeError(f"seed must be an integer, but is {seed!r:.80}")
        return self._model.generate(
            [_integers("each prompt", each) for each in prompts],
            integer("max_tokens", max_tokens),
            *checked_sampling(temperature, top_k, top_p),
            int(seed) % 2**64,
            _integers("stop", list(stop) if isinstance(stop, Set) else stop),
            None if state is None else core_of(state),
            [] if slots is None else _integers("slots", slots),
            self._prepared,
        )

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


def _table(library: Library, name: str, table: Any) -> Any:
    import numpy

    if isinstance(table, list):
        if library.is_capturing():
            raise ValueError(f"a graph cannot capture {name} from the CPU's memory")
        return library.from_numpy(numpy.array(table, numpy.int32))
    if table is not None:
        library.inspect_as(name, table, _INTEGERS)
    return table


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


def _checked_lengths(shape: tuple[int, ...], lengths: Sequence[int] | None) -> list[int] | None:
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
    return lengths
