"""torch.ops.hone.rwkv7_NAME, for each RWKV-7 operator."""

from typing import Any

import torch

from hone._arrays import shortcuts
from hone._arrays.pytorch import needs_custom_op, refuse_gradients
from hone.rwkv7._signatures import SIGNATURES, STATES, Signature


def _register(signature: Signature) -> Any:
    written = [name for name, kind in signature.arguments.items() if kind in STATES]
    parameters = [
        f"Tensor{'(a!)' * (name in written)}{'?' * (name in signature.optional)} {name}"
        for name in signature.arguments
    ]

    def run(*arguments: Any) -> Any:
        outputs = signature.run(arguments[:-1], arguments[-1])[0]
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def fake(*arguments: Any) -> Any:
        shape = signature.check_shapes(arguments[:-1])[1]
        outputs = [arguments[0].new_empty(shape) for _ in range(signature.output_count)]
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    returns = ", ".join(["Tensor"] * signature.output_count)
    schema = f"({', '.join(parameters)}, float density) -> ({returns})"
    op = torch.library.custom_op(
        f"hone::rwkv7_{signature.name}", run, mutates_args=written, schema=schema
    )
    op.register_fake(fake)
    return op


_OPS = {name: _register(signature) for name, signature in SIGNATURES.items()}


def on_tensors(name: str, tensors: tuple[Any, ...], density: float) -> list[Any]:
    signature = SIGNATURES[name]
    refuse_gradients(f"rwkv7.{name}", zip(signature.arguments, tensors, strict=True))
    if needs_custom_op(tensors):
        result = _OPS[name](*tensors, density)
        return list(result) if signature.output_count > 1 else [result]

    outputs, prepared = signature.run(tensors, density)
    if prepared is not None:
        kinds = enumerate(signature.arguments.values())
        written = [i for i, kind in kinds if kind in STATES and tensors[i] is not None]
        shortcuts.remember(name, density, tensors, prepared, outputs, written)
    return outputs
