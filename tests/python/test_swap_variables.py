"""Swapped modules whose forward reads variables that are not its own."""

import os
import sys
import threading
import types

import pytest
import torch

import hone
import pair_reference as plain
from hone._trimul import comparison
from trimul_modules import DIM, BoltzStyle, randomised

pytestmark = pytest.mark.usefixtures("inference")
THIS = sys.modules[__name__]
FACTOR, CALLS, LAZY = 1, 0, None
OPTIONS, DOUBLED, SETTINGS = {"pair": {"factor": 1}}, [], types.SimpleNamespace(factor=1)
CONFIG = types.ModuleType("config")
CONFIG.FACTOR = 1
TENSOR, PER_THREAD = torch.ones(()), threading.local()


def helper():
    return 1


def swapped(factor, base=BoltzStyle):
    """A module whose result is multiplied by factor(module), and its arguments."""

    class Scaled(base):
        scale = 1

        def forward(self, x, mask):
            if base is plain.Transition:
                return super().forward(x) * mask[..., None] * factor(self)
            return super().forward(x, mask) * factor(self)

    hone.swap(module := randomised(Scaled(), "cpu"))
    x = torch.randn(1, 3, 3, DIM if base is BoltzStyle else plain.DIM)
    return module, (x, torch.ones(1, 3, 3))


def assert_doubled(given, once):
    torch.testing.assert_close(given, 2 * once, atol=5e-2, rtol=2e-2)


# How the forward reads each variable, and how to change it.
VARIABLES = {
    "global": (lambda _: FACTOR, lambda p, _: p.setattr(THIS, "FACTOR", 2)),
    "class": (lambda m: m.scale, lambda p, m: p.setattr(type(m).__base__, "scale", 2)),
    "swapped class": (lambda m: m.scale, lambda p, m: p.setattr(type(m), "scale", 2)),
    "new in class": (
        lambda m: getattr(m, "boost", 1),
        lambda p, m: p.setattr(type(m).__base__, "boost", 2, raising=False),
    ),
    "other module": (lambda _: CONFIG.FACTOR, lambda p, _: p.setattr(CONFIG, "FACTOR", 2)),
    "object": (lambda _: SETTINGS.factor, lambda p, _: p.setattr(SETTINGS, "factor", 2)),
    "dict": (
        lambda _: OPTIONS["pair"]["factor"],
        lambda p, _: p.setitem(OPTIONS["pair"], "factor", 2),
    ),
    "list": (lambda _: 1 + ("pair" in DOUBLED), lambda *_: DOUBLED.append("pair")),
    "function": (lambda _: helper(), lambda p, _: p.setattr(THIS, "helper", lambda: 2)),
    "environment": (lambda _: int(os.getenv("FACTOR", "1")), lambda p, _: p.setenv("FACTOR", "2")),
}


@pytest.mark.parametrize(
    ("base", "variable"),
    [(BoltzStyle, each) for each in VARIABLES]
    + [
        (base, each) for base in (plain.Attention, plain.Transition) for each in ("global", "class")
    ],
)
def test_a_change_after_the_swap_is_heeded(base, variable, trimul_calls, layer_calls):
    read, change = VARIABLES[variable]
    module, arguments = swapped(read, base)
    once = module(*arguments)
    with pytest.MonkeyPatch.context() as patch:
        change(patch, module)
        assert_doubled(module(*arguments), once)
    DOUBLED.clear()
    assert torch.equal(module(*arguments), once)
    assert len(trimul_calls + layer_calls) == 2


def test_compiled_code_heeds_a_change_in_a_closure():
    torch.compiler.reset()
    factor = 1
    module, arguments = swapped(lambda _: factor)
    compiled = torch.compile(module, fullgraph=True, backend="eager")
    once = compiled(*arguments)
    factor = 2
    assert_doubled(compiled(*arguments), once)


def test_a_setting_that_comes_back_is_not_tried_again(monkeypatch):
    module, arguments = swapped(lambda _: FACTOR)
    for factor in (1, 2, None, 1, 2):
        if factor is None:
            monkeypatch.delattr(comparison, "run_stand_in")
        else:
            monkeypatch.setattr(THIS, "FACTOR", factor)
            module(*arguments)


def counts(_module):
    global CALLS
    CALLS += 1
    return 1 + (CALLS > 1000)


@pytest.mark.parametrize(
    ("factor", "reason"),
    [
        (counts, "changes the variable CALLS"),
        (lambda _: TENSOR, "uses TENSOR"),
        (lambda _: getattr(PER_THREAD, "factor", 1), "uses PER_THREAD"),
    ],
)
def test_a_variable_that_cannot_be_watched_stops_the_swap(factor, reason):
    with pytest.warns(RuntimeWarning, match=reason):
        swapped(factor)


def test_a_variable_that_the_forward_sets_once_does_not(trimul_calls):
    def lazy(_module):
        global LAZY
        LAZY = LAZY or 1
        return LAZY

    module, arguments = swapped(lazy)
    module(*arguments)
    assert len(trimul_calls) == 1
