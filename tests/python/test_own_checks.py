"""A wrong config of a user's kernel never wins, and a right one is not made to fail."""

import numpy as np
import pytest

import hone
from own_kernel import (
    DAWDLE,
    N,
    X,
    Y,
    array,
    call,
    elementwise,
    on_each_device,
    ones,
    scalar,
    statuses,
    tune,
    write,
)

BUGGY = {"parameters": {"SLOW": [1, 0]}}
HALF = "#include <cuda_fp16.h>"


def verdict_on(folder, device, body, *, n=256, types=(), **keys):
    """The trial of SLOW=0, which is the faster config and the one that `body` may get wrong."""
    source = elementwise(f"{DAWDLE} {body}", HALF if "half" in body else "", *types)
    result = tune(write(folder, source, **BUGGY, **keys), device, n=n)
    default, other = result.trials
    assert default.status == "ok"
    assert result.config == (other if other.status == "ok" else default).config
    return other


@on_each_device
@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("y[i] = SLOW ? 1e-9f * x[i] : 0;", "wrong"),
        ("y[i] = i % 2 ? -1e30f : x[i] + (SLOW ? 0 : 0.01f);", "wrong"),
        # Near zero, an error of 2e-4 is rounding where most values are about 1000.
        ("y[i] = (i == 0 ? 0 : 1e3f * x[i]) + (SLOW ? 0 : 2e-4f);", "ok"),
    ],
    ids=["tiny", "masked", "large"],
)
def test_the_tolerance_follows_the_size_of_the_output(tmp_path, device, body, status):
    assert verdict_on(tmp_path, device, body).status == status


@on_each_device
def test_small_probabilities_in_f16_are_told_from_zeros(tmp_path, device):
    body = "y[i] = __float2half(SLOW ? 1e-4f / (1 + expf(x[i])) : 0);"
    arguments = [array("y", "out", "f16"), X, N]
    assert (
        verdict_on(tmp_path, device, body, types=["__half"], arguments=arguments).status == "wrong"
    )


@on_each_device
@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("y[i] = SLOW ? 1 / (1 + expf(-x[i])) : expf(x[i]) / (1 + expf(x[i]));", "large values"),
        (
            "y[i] = SLOW ? x[0] : 0; for (int j = 0; j < n; j += 4) y[i] = fmaxf(y[i], x[j]);",
            "negative values",
        ),
    ],
    ids=["overflow", "first value"],
)
def test_finalists_meet_harder_floats(tmp_path, device, body, said):
    trial = verdict_on(tmp_path, device, body)
    assert trial.status == "wrong"
    assert said in trial.message


@on_each_device
@pytest.mark.parametrize(
    ("kind", "c_type", "wrong"),
    [
        ("u8", "unsigned char", "x[i] % 128"),
        ("i8", "signed char", "(unsigned char)x[i]"),
        ("i32", "int", "(short)x[i]"),
    ],
)
def test_finalists_meet_the_range_of_an_integer(tmp_path, device, kind, c_type, wrong):
    arguments = [Y, array("x", "in", kind), N]
    body = f"y[i] = SLOW ? x[i] : {wrong};"
    trial = verdict_on(tmp_path, device, body, n=64, types=["float", c_type], arguments=arguments)
    assert trial.status == "wrong"


@on_each_device
@pytest.mark.parametrize(("kind", "c_type"), [("u8", "unsigned char"), ("i32", "int")])
def test_indices_do_not_fail_a_right_kernel(tmp_path, device, kind, c_type):
    source = elementwise(f"{DAWDLE} y[i] = table[x[i]];", x=c_type, more=", const float* table")
    arguments = [Y, array("x", "in", kind), N, array("table", "in", size=10)]
    result = tune(write(tmp_path, source, **BUGGY, arguments=arguments), device, n=100)
    assert statuses(result, "SLOW") == {1: "ok", 0: "ok"}
    assert result.config == {"SLOW": 0}


def test_data_that_is_given_is_kept_to(tmp_path):
    arguments = [Y, array("x", "in", data={"distribution": "uniform", "low": 1, "high": 2}), N]
    body = "y[i] = SLOW ? fabsf(x[i]) : x[i];"
    assert verdict_on(tmp_path, "host", body, arguments=arguments).status == "ok"


def test_bools_are_only_ever_0_or_1(tmp_path):
    body = "y[i] = SLOW ? x[i] : reinterpret_cast<const unsigned char*>(x)[i];"
    arguments = [Y, array("x", "in", "u8"), N]
    trial = verdict_on(tmp_path, "host", body, types=["float", "bool"], arguments=arguments)
    assert trial.status == "ok"


STATE = array("y", "inout")


@on_each_device
@pytest.mark.parametrize(
    ("body", "keys", "said"),
    [
        ("y[i] = x[i] > 100;", {}, 'only zeros to y.*"data"'),
        ("y[i] = 1e-4f * x[i];", {"tolerance": {"absolute": 1e-2}}, 'only zeros.*"tolerance"'),
        ("y[i] += 1e-9f * x[i];", {"arguments": [STATE, X, N]}, "does nothing to y"),
        ("atomicAdd(&y[i], x[i]);", {}, 'NaN in y.*role "inout"'),
        ("y[i] = sqrtf(x[i]);", {}, 'NaN in y.*their "data"'),
    ],
    ids=["zeros", "loose", "unchanged", "accumulated", "domain"],
)
def test_a_check_that_could_not_fail_stops_the_tuning(
    tmp_path, own_cache, device, body, keys, said
):
    path = write(tmp_path, elementwise(body), **keys)
    with pytest.raises(RuntimeError, match=rf"arguments\[0\]: .*{said}"):
        tune(path, device, n=64)
    assert hone.choice(path, device=device, n=64).origin == "default"


def test_each_output_must_count_unless_it_is_a_flag_or_is_declared_trivial(tmp_path):
    source = elementwise("y[i] = x[i]; rest[i] = 0; *flag = 0;", more=", float* rest, int* flag")
    arguments = [Y, X, N, array("rest", "out"), array("flag", "out", "i32", 1)]
    with pytest.raises(RuntimeError, match="only zeros to rest"):
        tune(write(tmp_path, source, arguments=arguments), n=64)
    arguments[3]["may_be_trivial"] = True
    assert tune(write(tmp_path, source, arguments=arguments), n=64).trials[0].status == "ok"


@pytest.mark.parametrize("sizes", [64, (32, 64)], ids=["shape", "range"])
def test_a_wrong_default_runs_nowhere_until_an_edit(tmp_path, own_cache, sizes):
    source = elementwise("y[i] = x[i] + BUG;") + elementwise("y[i] = x[i];").replace(
        "apply", "copy"
    )
    path = write(tmp_path, source, parameters={"BUG": [1, 0]}, reference="copy")
    tuning = hone.tune if sizes == 64 else hone.tune_range
    with pytest.warns(RuntimeWarning, match="default config"):
        tuning(path, device="host", budget=20, progress=False, n=sizes)
    kernel = hone.Kernel(path)
    assert call(kernel, "host", ones(50), ones(50)).tolist() == [1] * 50
    with pytest.raises(RuntimeError, match="the default one, BUG=1, was wrong at n="):
        call(kernel, "host", ones(50_000), ones(50_000))

    path = write(
        tmp_path, source.replace("+ BUG", "+ 0 * BUG"), parameters={"BUG": [1, 0]}, reference="copy"
    )
    assert (call(hone.Kernel(path), "host", ones(50_000), ones(50_000)) == 1).all()


@on_each_device
def test_bool_arrays_and_scalars_are_taken(tmp_path, device):
    source = elementwise("y[i] = x[i] && on;", x="bool", more=", bool on")
    arguments = [Y, array("x", "in", "bool"), N, scalar("on", True, "bool")]
    kernel = hone.Kernel(write(tmp_path, source, arguments=arguments))
    keep = np.array([True, False, True])
    assert call(kernel, device, ones(3), keep).tolist() == [1, 0, 1]
    assert call(kernel, device, ones(3), keep, on=keep.all()).tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="on must be a bool, but is 2"):
        call(kernel, device, ones(3), keep, on=2)


def test_a_parameter_may_be_a_bool(tmp_path):
    keys = {"parameters": {"TWICE": [True, False]}, "constraints": ["TWICE == false or n > 1"]}
    path = write(tmp_path, elementwise("y[i] = TWICE ? 2 : 1;"), **keys)
    assert [call(hone.Kernel(path), "host", ones(n), ones(n))[0] for n in (1, 2)] == [1, 2]
    with hone.pinned(path, TWICE=False):
        assert call(hone.Kernel(path), "host", ones(2), ones(2))[0] == 1


def test_a_default_is_not_taken_against_the_arrays(tmp_path):
    source = """__global__ void apply(float* y, const float* x, int rows, int columns) {
      const int i = blockIdx.x * 32 + threadIdx.x;
      if (i < rows * columns) y[i % columns * rows + i / columns] = x[i];
    }"""
    size = "rows * columns"
    path = write(
        tmp_path,
        source,
        shape=[{"name": "rows", "default": 4}, {"name": "columns", "default": 4}],
        grid=f"ceil_div({size}, 32)",
        arguments=[
            array("y", "out", size=size),
            array("x", "in", size=size),
            scalar("rows", "rows"),
            scalar("columns", "columns"),
        ],
    )
    kernel = hone.Kernel(path)
    for shape in [(5, 6), (2, 8), (17,)]:
        with pytest.raises(ValueError, match="does not fit the default columns=4, rows=4"):
            kernel(ones(shape), ones(shape))
    for rows, columns, given in [(4, 4, {}), (2, 8, {"rows": 2, "columns": 8})]:
        x = np.arange(16, dtype=np.float32).reshape(rows, columns)
        np.testing.assert_array_equal(call(kernel, "host", ones((columns, rows)), x, **given), x.T)
