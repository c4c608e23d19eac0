"""hone's ops as torch.ops.hone, which lets torch.compile and torch.export pass through them.

Importing this registers them. The first call on a tensor does so too, so it is needed only to load
an exported program. A plain eager call goes around them, since that is faster.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from hone import _core, _dispatch, _eager, _qr_derivatives, _results
from hone._arrays import shortcuts
from hone._arrays.pytorch import (
    meta_view,
    needs_custom_op,
    needs_gradient,
    refuse_gradients,
    refuse_tangents,
)
from hone._eager import Function
from hone._gradients import FORMULAS

_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "min": torch.sym_min,
    "max": torch.sym_max,
}

# All their arrays have the same leading axes, of any number, so vmap only adds one.
_BATCHED = ("geqrf", "orgqr", "qr")


def _schema(signature: _core.Signature) -> str:
    parameters, returns = [], []
    for index, spec in enumerate(signature.operands):
        if not signature.takes(spec):
            returns.append("Tensor")
        elif spec.role == "scalar":
            parameters.append(f"{'float' if spec.is_floating else 'int'} {spec.name}")
        else:
            alias = "" if spec.role == "in" else f"(a{index}!)"
            parameters.append(f"Tensor{alias}{'?' * spec.optional} {spec.name.replace('.', '_')}")
    types = {field.name: field.type for field in signature.op.fields}
    parameters += [f"{types[name]} {name}" for name in signature.options]
    return f"({', '.join(parameters)}) -> ({', '.join(returns)})"


def _evaluate(formula: Sequence[int | _core.ArgumentAxis | str], tensors: Sequence[Any]) -> Any:
    stack: list[Any] = []
    for term in formula:
        if isinstance(term, str):
            stack[-2:] = [_OPERATORS[term](*stack[-2:])]
        else:
            stack.append(term if isinstance(term, int) else tensors[term.argument].shape[term.axis])
    return stack[0]


def _run_and_remember(
    function: Function,
    arguments: tuple[Any, ...],
    options: dict[str, object],
    labels: Sequence[str],
) -> list[Any]:
    outputs, binding, prepared = _eager.run(function, arguments, options, labels)
    if prepared is not None and not any(operand.is_copied for operand in binding.operands):
        device = arguments[function.first_array(arguments)].device
        shortcuts.remember(
            function.signature, arguments, options, prepared, binding, outputs, device
        )
    return outputs


_LIBRARY = torch.library.Library("hone", "IMPL")


def _guard_writes(name: str) -> None:
    """PyTorch takes what an op writes in place for a constant, whatever the op read.

    An exported program, or an inner torch.func transform, gets past the checks in on_tensors.
    """
    op = getattr(torch.ops.hone, name).default
    names = [argument.name for argument in op._schema.arguments]

    def guarded(keys: Any, *given: Any) -> Any:
        operands = [
            (label, each)
            for label, argument in zip(names, given, strict=True)
            for each in (argument if isinstance(argument, list) else [argument])
        ]
        refuse_gradients(name, operands)
        with torch._C._AutoDispatchBelowAutograd():
            return op.redispatch(keys & torch._C._after_autograd_keyset, *given)

    for key in ("AutogradCPU", "AutogradCUDA"):
        _LIBRARY.impl(name, guarded, key, with_keyset=True)


def _refuse_unchecked_tangents(name: str) -> None:
    """An op never sees torch.func's tangents, and an exported program has not looked for any."""
    if forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled():
        raise RuntimeError(
            f"hone's {name} has no forward-mode derivative in an exported program. Use the "
            "original module under torch.func.jvp"
        )


def _register(function: Function) -> Any:
    signature, count = function.signature, len(function.arguments)
    written = [spec.name for spec in signature.operands if spec.role == "inout"]

    def run(*given: Any) -> Any:
        _refuse_unchecked_tangents(function.name)
        # Outputs may take an input's layout, and the fake promises that they are contiguous.
        arguments = tuple(
            each.contiguous() if isinstance(each, torch.Tensor) and name not in written else each
            for name, each in zip(function.arguments, given, strict=False)
        )
        options = dict(zip(signature.options, given[count:], strict=True))
        outputs = _dispatch.shortcuts.run(signature, arguments, options)
        if outputs is None:
            outputs = _run_and_remember(function, arguments, options, ())
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def fake(*given: Any) -> Any:
        options = dict(zip(signature.options, given[count:], strict=True))
        tensors = [each if isinstance(each, torch.Tensor) else None for each in given[:count]]
        views = [None if tensor is None else meta_view(tensor) for tensor in tensors]
        if all(type(size) is int for each in tensors if each is not None for size in each.shape):
            signature.bind(views, options, ())
        outputs = [
            given[0].new_empty(
                [_evaluate(formula, tensors) for formula in output.shape],
                dtype=getattr(torch, output.dtype),
            )
            for output in signature.trace(views, options)
        ]
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def batched(info: Any, axes: Sequence[int | None], *given: Any) -> Any:
        _qr_derivatives.check_batched(given[0], axes[0])
        options = dict(zip(signature.options, given[count:], strict=True))
        arguments = tuple(
            each.expand(info.batch_size, *each.shape) if axis is None else each.movedim(axis, 0)
            for each, axis in zip(given[:count], axes, strict=False)
        )
        outputs = _dispatch_tensors(function, arguments, options, ())
        # An output that is left out has the shape (0,), whatever the batch.
        out_axes = tuple(0 if each.ndim > 1 else None for each in outputs)
        return (tuple(outputs), out_axes) if len(outputs) > 1 else (outputs[0], out_axes[0])

    name = function.name.replace(".", "_")
    op = torch.library.custom_op(
        f"hone::{name}", run, mutates_args=written, schema=_schema(signature)
    )
    op.register_fake(fake)
    if written:
        _guard_writes(name)
    if formula := FORMULAS.get(function.name):
        op.register_autograd(formula.backward, setup_context=formula.setup_context)
    if function.name in _BATCHED:
        op.register_vmap(batched)
    return op


_OPS = {name: _register(each) for name, each in _eager.BUILT_IN.items() if each.is_traced}


def _run_kernel(
    handle: str,
    written: list[torch.Tensor],
    read: list[torch.Tensor],
    numbers: Sequence[torch.types.Number],
    names: str,
) -> None:
    """Any user's kernel. `names` are those of the scalars and the fields that `numbers` has."""
    function = _eager.function_of(handle)
    _refuse_unchecked_tangents(function.name)
    named: dict[str, Any] = dict(zip(names.split(), numbers, strict=True))
    arrays = {True: iter(written), False: iter(read)}
    arguments = [
        named.pop(name, None) if is_scalar else next(arrays[is_written])
        for name, is_scalar, is_written in zip(
            function.arguments, function.scalars, function.written, strict=True
        )
    ]
    _eager.run(function, arguments, named)


_kernel = torch.library.custom_op(
    "hone::kernel",
    _run_kernel,
    mutates_args=["written"],
    schema="(str handle, Tensor(a!)[] written, Tensor[] read, Scalar[] numbers, str names) -> ()",
)
_guard_writes("kernel")


def _trace_kernel(function: Function, arguments: Sequence[Any], fields: dict[str, Any]) -> None:
    named = dict(fields)
    arrays: dict[bool, list[torch.Tensor]] = {True: [], False: []}
    for index, name in enumerate(function.arguments):
        if not function.scalars[index]:
            if not isinstance(arguments[index], torch.Tensor):
                raise TypeError(f"{name} must be a torch.Tensor")
            arrays[function.written[index]].append(arguments[index])
        elif arguments[index] is not None:
            named[name] = arguments[index]
    _kernel(function.handle, arrays[True], arrays[False], list(named.values()), " ".join(named))


# Without a name, an exported program that returns one of these cannot be saved.
for _result in _results.NAMED_TUPLES:
    torch.utils._pytree._register_namedtuple(
        _result, serialized_type_name=f"hone.{_result.__name__}"
    )


def on_tensors(
    function: Function,
    arguments: tuple[Any, ...],
    options: dict[str, object],
    labels: Sequence[str],
) -> list[Any]:
    if function.name == "qr" and _qr_derivatives.needs_function(arguments[0]):

        def factor(a: torch.Tensor) -> list[Any]:
            outputs = _dispatch.shortcuts.run(function.signature, (a,), options)
            return outputs or _dispatch_tensors(function, (a,), options, labels)

        return list(_qr_derivatives.apply(arguments[0], options["mode"], factor))
    if forward_ad._current_level >= 0:
        refuse_tangents(
            function.name, list(zip(labels or function.arguments, arguments, strict=True))
        )
        with forward_ad._set_fwd_grad_enabled(False):
            return _dispatch_tensors(function, arguments, options, labels)
    return _dispatch_tensors(function, arguments, options, labels)


def _dispatch_tensors(
    function: Function,
    arguments: tuple[Any, ...],
    options: dict[str, object],
    labels: Sequence[str],
) -> list[Any]:
    formula = FORMULAS.get(function.name)
    named = zip(function.arguments, labels or function.arguments, arguments, strict=True)
    refuse_gradients(
        function.name,
        [(label, each) for name, label, each in named if not formula or name in formula.constants],
    )
    first = arguments[function.first_array(arguments)]
    is_watched = needs_custom_op(first, arguments)
    if function.handle and is_watched:
        _trace_kernel(function, arguments, options)
        return []
    if function.is_traced and (is_watched or needs_gradient(arguments)):
        try:
            result = _OPS[function.name](*arguments, **options)
        except (TypeError, ValueError, RuntimeError):
            # The same complaint, but in the caller's names.
            if not is_watched:
                _eager.bind(function, arguments, options, labels or function.arguments)
            raise
        return list(result) if isinstance(result, (tuple, list)) else [result]
    return _run_and_remember(function, arguments, options, labels)
