"""RWKV-7 inference."""

from hone.rwkv7._model import Model
from hone.rwkv7._operators import (
    act_sigmoid,
    act_tanh,
    add_vec,
    cmix,
    cmix_down,
    cmix_down_relu,
    cmix_mix,
    relu_square,
    tmix_kk_a_gate,
    tmix_lnx_rkvres_xg,
    tmix_mix6,
    tmix_vres_gate,
    wkv,
)
from hone.rwkv7._state import State

__all__ = [
    "Model",
    "State",
    "act_sigmoid",
    "act_tanh",
    "add_vec",
    "cmix",
    "cmix_down",
    "cmix_down_relu",
    "cmix_mix",
    "relu_square",
    "tmix_kk_a_gate",
    "tmix_lnx_rkvres_xg",
    "tmix_mix6",
    "tmix_vres_gate",
    "wkv",
]
