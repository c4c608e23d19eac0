"""A kernel in a Python string, tuned on the caller's arrays against the caller's function."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import hone
from own_kernel import DAWDLE, N, X, Y, array, elementwise, on_each_device, ones, scalar, statuses

pytestmark = pytest.mark.usefixtures("own_cache")
SETTINGS = {"budget": 100, "timeout": 60, "progress": False}
A = scalar("a", 2.0, "f32")


def kernel_of(source, **keys):
    launch = {"kernel": "apply", "shape": ["n"], "grid": "ceil_div(n, 32)", "block": 32}
    return hone.Kernel({"code": source, **launch, "arguments": [Y, X, N], **keys})


def axpy(body="y[i] += a * x[i];", **keys):
    return kernel_of(
        elementwise(body, more=", float a"), arguments=[array("y", "inout"), X, N, A], **keys
    )


def place_of(device):
    return "cpu" if device == "host" else device


@on_each_device
def test_the_tutorial_runs_and_a_later_process_finds_its_result(tmp_path, device):
    page = (Path(__file__).parents[2] / "docs/own-kernel.md").read_text()
    program = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    assert len(program.splitlines()) <= 20
    assert program in (Path(__file__).parents[2] / "README.md").read_text()
    if device == "host":
        program = program.replace('1 << 24, device="cuda"', "1000")
    program += f"""
torch.testing.assert_close(y, torch.nn.functional.gelu(x))
assert kernel.choice(device={device!r}, n=len(x)).origin == "tuned"
"""
    for text in (program, re.sub(r"kernel\.tune.*", "", program)):
        environment = os.environ | {"HONE_CACHE": str(tmp_path / "cache.db")}
        subprocess.run([sys.executable, "-c", text], env=environment, check=True)


@on_each_device
def test_the_reference_overrules_a_wrong_default(device):
    kernel = axpy("y[i] += a * (BUG ? fabsf(x[i]) : x[i]);", parameters={"BUG": [1, 0]})
    y, x = torch.randn(2, 64, device=place_of(device))
    before = y.clone()
    with pytest.warns(RuntimeWarning, match="default config's status is wrong"):
        result = kernel.tune(
            y, x, a=3.0, reference=lambda y, x, a, **rest: {"y": y + a * x}, **SETTINGS
        )
    assert statuses(result, "BUG") == {1: "wrong", 0: "ok"}
    assert y.equal(before)
    kernel(y, x, a=3.0)
    torch.testing.assert_close(y, before + 3 * x)

    # Nothing can be checked elsewhere, since the default config is all there is to compare with.
    for size, a in [(64, 4.0), (63, 3.0)]:
        with pytest.raises(RuntimeError, match="the default one, BUG=1, was wrong at n=64"):
            kernel(y[:size], x[:size], a=a)
    with hone.pinned(kernel, BUG=0):
        kernel(y, x, a=-3.0)
    torch.testing.assert_close(y, before)


def test_a_winner_is_not_used_with_a_scalar_that_it_never_met():
    kernel = axpy(f"{DAWDLE} y[i] += (SLOW ? a : 50) * x[i];", parameters={"SLOW": [1, 0]})
    assert kernel.tune(ones(256), ones(256), a=50, **SETTINGS).config == {"SLOW": 0}
    for given, expected in [({}, 3), ({"a": 2}, 3), ({"a": 50}, 51)]:
        y = ones(256)
        kernel(y, ones(256), **given)
        assert (y == expected).all()


def test_indices_are_the_callers_own():
    # The fast config is wrong only past the small integers that hone would make up.
    body = f"{DAWDLE} y[i] = x[FAST_BUG ? at[i] % 200 : at[i]];"
    kernel = kernel_of(
        elementwise(body, more=", const int* at"),
        arguments=[Y, array("x", "in", size="m"), N, array("at", "in", "i32")],
        shape=["n", "m"],
        parameters={"SLOW": [1, 0], "FAST_BUG": [0, 1]},
    )
    x, at = np.arange(300, dtype=np.float32), np.arange(299, 235, -1, dtype=np.int32)
    result = kernel.tune(ones(64), x, at=at, reference=lambda x, at: x[at], **SETTINGS)
    assert statuses(result, "FAST_BUG") == {0: "ok", 1: "wrong"}
    assert kernel.choice(device="host", n=64, m=300).config == {"SLOW": 0, "FAST_BUG": 0}
    assert kernel.choice(device="host", n=65, m=300).origin == "default"


@pytest.mark.parametrize(
    "reference",
    [
        lambda x: 2 * x,
        lambda x: (2 * x,),
        lambda x, n: {"y": (2 * x[:n]).tolist()},
        lambda x: torch.from_numpy(2.0 * x.astype(np.float64)),
        lambda y, x: y.__setitem__(..., 2 * x),
    ],
)
def test_a_reference_may_give_its_result_in_any_usual_way(reference):
    kernel = kernel_of(elementwise("y[i] = BY * x[i];"), parameters={"BY": [2, 3]})
    x = np.linspace(1, 2, 80, dtype=np.float32)[::2]
    assert statuses(kernel.tune(ones(40), x, reference=reference, **SETTINGS), "BY") == {
        2: "ok",
        3: "wrong",
    }


@pytest.mark.parametrize(
    ("reference", "error", "complaint"),
    [
        (lambda z: z, TypeError, "takes z, but the kernel has"),
        (lambda x: x[:3], ValueError, r"must have the shape \(40,\)"),
        (lambda x: {"x": x}, ValueError, "but the kernel writes"),
        (lambda x: x * np.nan, RuntimeError, "leaves NaN in y"),
        (lambda x: x * 0, RuntimeError, "writes only zeros"),
        (lambda x: x + 1, RuntimeError, "none of 1 candidates passed"),
    ],
)
def test_a_mistake_in_the_reference_is_named(reference, error, complaint):
    with pytest.raises(error, match=complaint):
        kernel_of(elementwise("y[i] = x[i];")).tune(
            ones(40), ones(40), reference=reference, **SETTINGS
        )


def test_a_config_that_crashes_leaves_the_caller_alone():
    kernel = kernel_of(elementwise("y[i + FAR] = x[i];"), parameters={"FAR": [0, 1 << 30]})
    found = statuses(kernel.tune(ones(40), ones(40), reference=lambda x: x, **SETTINGS), "FAR")
    assert found[0] == "ok"
    assert found[1 << 30] != "ok"


def test_paths_in_a_dict_are_relative_to_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "by.h").write_text("constexpr int by = 7;")
    monkeypatch.chdir(tmp_path)
    kernel = kernel_of(elementwise("y[i] = by * x[i];", '#include "by.h"'))
    monkeypatch.chdir("/")
    assert kernel.tune(ones(40), ones(40), reference=lambda x: 7 * x, **SETTINGS).time_us > 0


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_kernel_passes_through_torch_compile(device, dynamic):
    kernel = axpy()

    @torch.compile(fullgraph=True, dynamic=dynamic, backend="aot_eager")
    def twice(x):
        y = x + 1
        kernel(y, x, a=3.0)
        kernel(y, x)
        return y * 2

    for n in (40, 70):
        x = torch.arange(float(n), device=place_of(device))
        assert twice(x).equal(12 * x + 2)


@pytest.mark.gpu
def test_a_kernel_is_captured_in_a_graph():
    kernel, graph = axpy(), torch.cuda.CUDAGraph()
    y, x = torch.zeros(40, device="cuda"), torch.ones(40, device="cuda")
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        kernel(y, x)
    graph.replay()
    graph.replay()
    assert (y == 4).all()
