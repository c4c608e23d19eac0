"""What each operator takes and returns, and the checks that follow from that."""

import enum
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from hone import _core
from hone._arrays import start_call
from hone._arrays.call import shape_of
from hone._dispatch import Value
from hone._dtypes import SHORT_NAMES

HEAD = 64
DENSITY = 0.12


class Kind(enum.Enum):
    ROWS = "like the first argument"
    CHANNELS = "C elements"
    MATRIX = "[F, C]"
    SHIFT_STATE = "[B, C]"
    WKV_STATE = "[B, C/64, 64, 64]"


ROWS, CHANNELS, MATRIX, SHIFT_STATE, WKV_STATE = Kind
STATES = (SHIFT_STATE, WKV_STATE)


class Signature(NamedTuple):
    name: str
    arguments: dict[str, Kind]
    output_count: int = 1
    optional: Sequence[str] = ()

    @property
    def takes_density(self) -> bool:
        return MATRIX in self.arguments.values()

    def check_shapes(self, arrays: Sequence[Any]) -> tuple[dict[str, Value], tuple[int, ...]]:
        """Return the problem's sizes and the shape of the outputs."""
        given = [
            (name, kind, shape_of(name, array))
            for (name, kind), array in zip(self.arguments.items(), arrays, strict=True)
            if array is not None or name not in self.optional
        ]
        first_name, _, first = given[0]
        if len(first) != 3 and any(kind in STATES for _, kind, _ in given):
            raise ValueError(f"{first_name} must have the shape [B, T, C], but has {first}")
        *leading, tokens, channels = (1, 1, *first)
        sizes: dict[str, Value] = {"batch": math.prod(leading), "tokens": tokens}

        matrix: tuple[int, ...] = ()
        output = first
        if self.takes_density:
            matrix = given[-1][2]
            if len(matrix) != 2:
                raise ValueError(f"value must have the shape [F, C], but has {matrix}")
            is_down = "key" not in self.arguments
            matrix = (channels, matrix[1]) if is_down else (matrix[0], channels)
            sizes["ffn"], channels = matrix
            output = (*first[:-1], channels)

        wanted = {ROWS: first, MATRIX: matrix, SHIFT_STATE: (*first[:1], channels)}
        wanted[WKV_STATE] = (*first[:1], channels // HEAD, HEAD, HEAD)
        for name, kind, shape in given:
            if kind is CHANNELS and math.prod(shape) != channels:
                raise ValueError(f"{name} must have C = {channels} elements, but has {shape}")
            if kind is not CHANNELS and shape != wanted[kind]:
                raise ValueError(
                    f"{name} must have the shape {wanted[kind]}, {kind.value}, but has {shape}"
                )
        return sizes | {"channels": channels}, output

    def run(self, arrays: Sequence[Any], density: float) -> tuple[list[Any], _core.Prepared | None]:
        first_name = next(iter(self.arguments))
        call = start_call(first_name, arrays[0])
        fields, output_shape = self.check_shapes(arrays)
        dtype = call.dtype_of(first_name, arrays[0], ["float16", "bfloat16"])
        fields["dtype"] = SHORT_NAMES[dtype]
        if self.takes_density:
            if not isinstance(density, numbers.Real):
                raise TypeError(f"density must be a number from 0 to 1, but is {density!r}")
            fields["density"] = float(density)

        for _ in range(self.output_count):
            call.add_output(output_shape, dtype)
        for (name, kind), array in zip(self.arguments.items(), arrays, strict=True):
            if array is None:
                call.add_word()
            elif kind is WKV_STATE:
                state_dtype = call.dtype_of(name, array, ["float32", dtype])
                fields["state"] = "half" if state_dtype == dtype else "f32"
                call.add_state(name, array, state_dtype, alignment=16)
            elif kind is SHIFT_STATE:
                call.add_state(name, array, dtype, alignment=16)
            else:
                call.add_input(name, array, dtype, alignment=16)
        prepared = call.run(f"rwkv7.{self.name}", fields) if math.prod(output_shape) else None
        return call.results(), prepared


def _all(kind: Kind, names: str) -> dict[str, Kind]:
    return dict.fromkeys(names.split(), kind)


_SHIFTED = {"x": ROWS, "shift_state": SHIFT_STATE}
SIGNATURES = {
    signature.name: signature
    for signature in (
        Signature("tmix_mix6", _SHIFTED | _all(CHANNELS, "x_r x_w x_k x_v x_a x_g"), 6),
        Signature(
            "tmix_kk_a_gate",
            {"k": ROWS, "k_k": CHANNELS, "a0": CHANNELS, "a12": ROWS, "k_a": CHANNELS} | _SHIFTED,
            3,
            optional=tuple(_SHIFTED),
        ),
        Signature("tmix_vres_gate", {"v": ROWS, "v_first": ROWS, "v0": CHANNELS, "v12": ROWS}),
        Signature("wkv", _all(ROWS, "r d k v neg_u u_a") | {"state": WKV_STATE}),
        Signature(
            "tmix_lnx_rkvres_xg",
            _all(ROWS, "x r k v") | _all(CHANNELS, "r_k weight bias") | {"g": ROWS},
        ),
        Signature("cmix_mix", _SHIFTED | {"x_k": CHANNELS}),
        Signature("cmix_down", {"act": ROWS, "value": MATRIX}),
        Signature("cmix_down_relu", {"pre": ROWS, "value": MATRIX}),
        Signature("cmix", _SHIFTED | {"x_k": CHANNELS} | _all(MATRIX, "key value")),
        Signature("relu_square", {"x": ROWS}),
        Signature("act_tanh", {"x": ROWS}),
        Signature("act_sigmoid", {"x": ROWS}),
        Signature("add_vec", {"x": ROWS, "vec": CHANNELS}),
    )
}
