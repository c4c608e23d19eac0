"""torch.ops.hone.geqrf, geqrf_, orgqr and qr."""

from collections.abc import Callable
from typing import Any

import torch

from hone import _qr
from hone._arrays.pytorch import needs_custom_op, refuse_gradients


def _register(name: str, schema: str, shapes: Callable[..., _qr.Shapes]) -> Any:
    in_place = name.endswith("_")

    def run(first: torch.Tensor, *others: Any) -> Any:
        # Outputs take the input's layout, and the fake promises that they are contiguous.
        outputs = _qr.RUNNERS[name](first if in_place else first.contiguous(), *others)
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def fake(first: torch.Tensor, *others: Any) -> Any:
        outputs = [first.new_empty(shape) for shape in shapes(first, *others[:-1])]
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    op = torch.library.custom_op(
        f"hone::{name}", run, mutates_args=["a"] if in_place else [], schema=schema
    )
    op.register_fake(fake)
    return op


_OPS = {
    name: _register(name, schema, shapes)
    for name, schema, shapes in (
        ("geqrf", "(Tensor a, str accuracy) -> (Tensor, Tensor)", _qr.geqrf_shapes),
        ("geqrf_", "(Tensor(a!) a, str accuracy) -> Tensor", lambda a: _qr.geqrf_shapes(a)[1:]),
        ("orgqr", "(Tensor h, Tensor tau, str accuracy) -> Tensor", _qr.orgqr_shapes),
        ("qr", "(Tensor a, str mode, str accuracy) -> (Tensor, Tensor)", _qr.qr_shapes),
    )
}

# Without a name, an exported program that returns one of these cannot be saved.
for _result in (_qr.GeqrfResult, _qr.QRResult):
    torch.utils._pytree._register_namedtuple(
        _result, serialized_type_name=f"hone.{_result.__name__}"
    )


def on_tensors(op: str, arrays: dict[str, Any], *options: str) -> Any:
    refuse_gradients(op.rstrip("_"), arrays.items())
    tensors = list(arrays.values())
    if not needs_custom_op(tensors):
        return _qr.RUNNERS[op](*tensors, *options)
    outputs = _OPS[op](*tensors, *options)
    return outputs if isinstance(outputs, (tuple, list)) else [outputs]
