"""A user's winner runs only where it has passed."""

import json
import random

import numpy as np
import pytest

import hone
from own_kernel import (
    DAWDLE,
    N,
    X,
    Y,
    call,
    elementwise,
    on_each_device,
    ones,
    scalar,
    tune,
    write,
)

FASTER = {"parameters": {"SLOW": [1, 0]}}

pytestmark = pytest.mark.usefixtures("own_cache")


def tuned(folder, device, source, size, **keys):
    path = write(folder, source, **FASTER | keys)
    assert tune(path, device, **size).config["SLOW"] == 0
    return hone.Kernel(path)


def origins(kernel, device, *sizes):
    return [kernel.choice(device=device, n=n).origin for n in sizes]


@on_each_device
def test_a_right_winner_is_lent_as_far_as_it_was_tried(tmp_path, device):
    kernel = tuned(tmp_path, device, elementwise(f"{DAWDLE} y[i] = x[i];"), {"n": 64})
    assert origins(kernel, device, 1, 63, 65, 1000) == ["nearest"] * 4
    assert origins(kernel, device, 64, 10**6) == ["tuned", "default"]


@on_each_device
@pytest.mark.parametrize(
    ("is_right", "lent"),
    [("i < n / 4 * 4", []), ("i < 64", [1, 63]), ("n >= 32", [65, 200]), ("n % 8 != 5", None)],
    ids=["no tail", "one block", "too small", "one remainder"],
)
def test_a_winner_that_fails_elsewhere_spoils_no_call(tmp_path, device, is_right, lent):
    source = elementwise(f"{DAWDLE} y[i] = SLOW || {is_right} ? x[i] : 7;")
    kernel = tuned(tmp_path, device, source, {"n": 64})
    for n in [1, 63, 65, 200, *random.Random(0).sample(range(1, 300), 12)]:
        assert (call(kernel, device, 0 * ones(n), ones(n)) == 1).all(), n
    if lent is not None:
        assert [n for n in (1, 63, 65, 200) if origins(kernel, device, n) == ["nearest"]] == lent


def test_the_shapes_that_are_tried_meet_the_constraints(tmp_path):
    source = elementwise(f"{DAWDLE} y[i] = SLOW || n % 24 == 0 ? x[i] : 7;")
    kernel = tuned(tmp_path, "host", source, {"n": 96}, constraints=["SLOW or n % 24 == 0"])
    assert origins(kernel, "host", 24, 240, 100) == ["nearest", "nearest", "default"]


def test_sizes_are_also_moved_together(tmp_path):
    body = f"{DAWDLE} y[i] = SLOW || n == 64 || m == 8 ? x[i] : 7;"
    keys = {"shape": ["n", "m"], "arguments": [Y, X, N, scalar("m", "m")]}
    kernel = tuned(tmp_path, "host", elementwise(body, more=", int m"), {"n": 64, "m": 8}, **keys)
    assert (call(kernel, "host", 0 * ones(63), ones(63), m=7) == 1).all()


COUNTING = elementwise(f"{DAWDLE} y[i] = x[i] * (SLOW ? reps : reps / 4 * 4);", more=", int reps")
WITH_REPS = [Y, X, N, scalar("reps", 8)]


@on_each_device
def test_another_value_of_a_scalar_gets_the_default_unless_it_passed(tmp_path, device):
    kernel = tuned(tmp_path, device, COUNTING, {"n": 64}, arguments=WITH_REPS)
    for n, reps in [(64, 8), (64, 7), (64, 10**6 + 1), (64, -3), (50, 7)]:
        assert (call(kernel, device, ones(n), ones(n), reps=reps) == reps).all()


def test_a_covered_scalar_keeps_the_winner(tmp_path):
    # Within the tolerance, the last bits tell which config ran.
    source = elementwise(f"{DAWDLE} y[i] = a * x[i] * (SLOW ? 1 : 1.000001f);", more=", float a")
    kernel = tuned(
        tmp_path, "host", source, {"n": 64}, arguments=[Y, X, N, scalar("a", 2.0, "f32")]
    )
    ran_winner = [call(kernel, "host", ones(64), ones(64), a=a)[0] != a for a in (2, -4, 0.5, 4096)]
    assert ran_winner == [True, True, True, False]


def test_a_constraint_may_name_a_scalar(tmp_path):
    keys = {"parameters": {"SLOW": [0, 1]}, "constraints": ["SLOW or reps % 4 == 0"]}
    path = write(tmp_path, COUNTING, arguments=WITH_REPS, **keys)
    kernel = hone.Kernel(path)
    for is_tuned in (False, True):
        if is_tuned:
            tune(path, n=64)
        assert [call(kernel, "host", ones(64), ones(64), reps=r)[0] for r in (8, 7, 12)] == [
            8,
            7,
            12,
        ]
    with hone.pinned(path, SLOW=0), pytest.raises(ValueError, match="not valid with reps=7"):
        kernel(ones(64), ones(64), reps=7)


def test_after_an_edit_the_default_runs_until_the_winner_is_checked_again(tmp_path, command):
    hone.set_cache(command.cache)
    tuned(tmp_path, "host", elementwise(f"{DAWDLE} y[i] = x[i];"), {"n": 64})
    path = write(tmp_path, elementwise(f"{DAWDLE} y[i] = 2 * x[i];"), **FASTER)
    assert origins(hone.Kernel(path), "host", 64, 63) == ["default", "default"]
    assert (
        "until `hone tune --stale`"
        in command(f"cache explain {path} --device host --shape n=64").stdout
    )
    command("tune --stale --device host")
    hone.refresh()
    assert origins(hone.Kernel(path), "host", 64, 63) == ["tuned", "nearest"]


def test_coverage_travels_with_an_export_and_a_result_without_it_is_stale(tmp_path, command):
    hone.set_cache(command.cache)
    kernel = tuned(tmp_path, "host", elementwise(f"{DAWDLE} y[i] = x[i];"), {"n": 64})
    export = json.loads(command("cache export").stdout)
    for expected in (["tuned", "nearest"], ["default", "default"]):
        (tmp_path / "export.json").write_text(json.dumps(export))
        cache = tmp_path / f"{expected[0]}.db"
        command(f"cache import {tmp_path / 'export.json'} --cache {cache}")
        hone.set_cache(cache)
        assert origins(kernel, "host", 64, 63) == expected
        export["results"][0].pop("coverage", None)


@on_each_device
@pytest.mark.parametrize(
    "keys",
    [
        {"shared_bytes": "SLOW or n != 100 ? 0 : 400000"},
        {"grid": "ceil_div(n, 32) + 0 / (SLOW or n != 100)"},
        {"block": "SLOW or n != 100 ? 32 : 64"},
    ],
    ids=["shared memory", "expression", "launch bounds"],
)
def test_a_lent_config_that_cannot_run_gives_way(tmp_path, device, keys):
    source = elementwise(f"{DAWDLE} y[i] = x[i];")
    kernel = tuned(
        tmp_path, device, source.replace("void", "void __launch_bounds__(32)"), {"n": 64}, **keys
    )
    assert origins(kernel, device, 99) == ["nearest"]
    np.testing.assert_array_equal(call(kernel, device, 0 * ones(100), ones(100)), ones(100))


def test_a_winner_that_no_longer_compiles_gives_way(tmp_path, command):
    hone.set_cache(command.cache)
    source = elementwise(f"{DAWDLE} y[i] = x[i];", "static_assert(SLOW != 2);")
    kernel = tuned(tmp_path, "host", source, {"n": 64}, parameters={"SLOW": [1, 0, 2]})
    export = json.loads(command("cache export").stdout)
    export["results"][0]["config"] = {"SLOW": 2}
    (tmp_path / "export.json").write_text(json.dumps(export))
    command(f"cache import {tmp_path / 'export.json'} --cache other.db")
    hone.set_cache(tmp_path / "other.db")
    assert origins(kernel, "host", 64, 63) == ["default", "default"]
