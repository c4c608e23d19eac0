"""Lists the operations that a forward makes at some size, without computing them.

If the lists at two values of N match, what a trial shows at one holds at the other. For that, a
list has the exact sizes wherever an operation could treat one position or length unlike another.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from hone._swap.description import Description, Differs
from hone._swap.stand_in import Call, call_stand_in, gradients_of, laid_out
from hone._swap.trials import Maker, mask_shape

# These treat every position and every length alike, as the pointwise operations do.
_UNIFORM = {
    *("mm", "bmm", "addmm", "baddbmm", "_softmax", "_safe_softmax", "native_layer_norm"),
    *("view", "_unsafe_view", "expand", "permute", "transpose", "t", "squeeze", "unsqueeze"),
    *("alias", "detach", "clone", "copy", "_to_copy", "masked_fill", "fill", "zero"),
    *(
        form.format(name)
        for name in ("empty", "zeros", "ones", "full")
        for form in ("{}", "new_{}", "{}_like")
    ),
}
_CUTS = (torch.ops.aten.slice.Tensor, torch.ops.aten.split.Tensor)
_SIZE_ARGUMENTS = ("size", "input_sizes")
# Past this, a trial at the real sizes is likely to be quicker.
_MOST_STEPS = 1000


class Trace(NamedTuple):
    n: int
    steps: list[Any]
    sizes: list[int]
    """Of every result, one after another."""

    def matches(self, other: "Trace") -> bool:
        """Whether only N differs, so that each size is the same multiple of a power of it."""
        return self.steps == other.steps and all(
            any(
                ours % self.n**power == 0 and ours // self.n**power * other.n**power == theirs
                for power in range(4)
            )
            for ours, theirs in zip(self.sizes, other.sizes, strict=True)
        )


class _FakeMode(FakeTensorMode):  # type: ignore[misc]
    # Our devices are real. With no GPU, PyTorch 2.11 would register a stand-in for one that is
    # freed with the trial's thread, and crash on its next use.
    avoid_device_init = False


class _Origin(NamedTuple):
    step_and_index: tuple[int, int]
    lengths: list[Any]
    tensor: Any


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, inputs: list[Any], n: Any) -> None:
        super().__init__()
        self._n = n
        # It holds the tensors, so that no id is used twice.
        self._origins = {
            id(each): _Origin((0, index), [], each) for index, each in enumerate(inputs)
        }
        self.steps: list[Any] = []
        self.sizes: list[Any] = []
        self.is_backward = False

    def name(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [self.name(each) for each in value]
        if not isinstance(value, torch.Tensor):
            return exact(value)
        if origin := self._origins.get(id(value)):
            return origin.step_and_index, self._fixed(origin.lengths)
        if self.is_backward:
            return None
        raise Differs("it uses a tensor whose values a trace would not show")

    def _fixed(self, lengths: list[Any]) -> Any:
        if type(self._n) is int and self._n in map(exact, lengths):
            raise Differs("no other N could match")
        return self.name(lengths)

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        if op.namespace == "prim":
            return result
        if len(self.steps) >= _MOST_STEPS:
            raise Differs("it makes too many operations to trace")
        schema = op._schema.arguments
        given = {each.name: each.default_value for each in schema}
        given |= dict(zip(given, args, strict=False)) | (kwargs or {})
        results = [each for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
        lengths = []
        if op in _CUTS and len(results) == 1 and results[0].shape == args[0].shape:
            given = {"self": args[0]}
        elif not self.is_backward:
            lengths = _lengths(op, given, results)
        # Elsewhere they count only once a result is used: Protenix takes a std() that it ignores.
        if op._schema.is_mutable or not results:
            given["lengths"] = self._fixed(lengths)
        named = {key: self.name(given[key]) for key in given if key not in _SIZE_ARGUMENTS}
        self.steps.append((op, named, [each.ndim for each in results], torch.is_grad_enabled()))
        for index, each in enumerate(results):
            self._origins[id(each)] = _Origin((len(self.steps), index), lengths, each)
            self.sizes += each.shape
        return result


def _lengths(op: Any, given: dict[str, Any], results: list[Any]) -> list[Any]:
    """The sizes on which it depends what the operation does."""
    name = op.overloadpacket.__name__.removesuffix("_")
    if op.namespace == "aten" and (name in _UNIFORM or torch.Tag.pointwise in op.tags):
        return []
    tensors = [each for each in tree_leaves(given) if isinstance(each, torch.Tensor)]
    axes = [each for each in tree_leaves(given.get("dim")) if each is not None]
    if op.namespace == "aten" and axes and name != "stack":
        return [each.shape[axis] for each in tensors if each.ndim for axis in axes]
    return [size for each in tensors + results for size in each.shape]


def exact(value: Any) -> Any:
    """For a symbol, this makes the compiled code hold only for its present value."""
    if isinstance(value, tuple):
        return tuple(map(exact, value))
    kinds = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
    return kinds[type(value)](value) if type(value) in kinds else value


@contextmanager
def _symbolic(mode: Any) -> Iterator[None]:
    """Some operations take symbols only in Python, where torch.export's modes would record them."""
    with _disable_current_modes(), mode, enable_python_dispatcher():
        yield


def trace(description: Description, call: Call, device: str, make: Maker, pairs: Any) -> Trace:
    """`pairs` is x's shape without its channels. Its symbols gain the guards of the path taken."""
    made = make(description, call.inputs, (1,) * len(pairs), "cpu", False)
    symbols = [size for size in pairs if isinstance(size, torch.SymInt)]
    # Another library's kernel must raise an error, and not be launched on a null pointer.
    with torch._functorch.config.patch(fake_tensor_allow_unsafe_data_ptr_access=False):
        mode = _FakeMode(
            allow_non_fake_inputs=True, shape_env=symbols[0].node.shape_env if symbols else None
        )
    # Its cache would grow with every size.
    mode.cache_enabled = False
    with mode:
        options = {"device": device, "requires_grad": call.needs_gradient}
        weights = {
            name: torch.empty(weight.shape, dtype=weight.dtype, **options)
            for name, weight in made.weights.items()
        }
        leaf = torch.empty(*pairs, made.x.shape[-1], dtype=call.dtype, **options)
        x, mask = laid_out(leaf, call), None
        if made.mask is not None:
            mask = torch.empty(mask_shape(call.inputs, pairs), dtype=made.mask.dtype, device=device)
    # Outside the mode, a constant that the forward makes and caches is a real one. But only in
    # the mode can a tensor have a symbol for a size.
    with (
        _symbolic(mode) if symbols else nullcontext(),
        _Recorder([x, mask, *weights.values()], pairs[-1]) as recorder,
    ):
        y = call_stand_in(description, made.layout, call, weights, x, mask)
        recorder.steps.append(recorder.name(y))
        if call.needs_gradient:
            recorder.is_backward = True
            gradients_of(y, [leaf, *weights.values()], torch.empty_like(y))
    for size in recorder.sizes:
        # torch.export takes min() and max() of a symbol without a guard.
        if re.search("Min|Max", str(size)):
            exact(size)
    return Trace(pairs[-1], recorder.steps, recorder.sizes)
