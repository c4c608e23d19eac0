"""Tuning a range of sizes, from Python and with the command."""

import json
import random
import sqlite3

import pytest

import hone
from own_kernel import N, X, Y, call, elementwise, on_each_device, ones, scalar, write

pytestmark = pytest.mark.usefixtures("own_cache")

PATIENT = {"budget": 200, "timeout": 60, "progress": False}


def dawdling(is_slow, then="y[i] = x[i];", **more):
    spin = "float f = n; for (int k = 0; k < 4000; ++k) f = 1 + 1 / f; if (!f) return;"
    return elementwise(f"if ({is_slow}) {{ {spin} }} {then}", **more)


@on_each_device
def test_each_config_serves_the_sizes_at_which_it_wins(tmp_path, device, command, own_cache):
    source = dawdling("MODE != (n < 90 ? 1 : 2)")
    kernel = hone.Kernel(write(tmp_path, source, parameters={"MODE": [0, 1, 2]}))
    result = kernel.tune_range(n=(40, 200), device=device, **PATIENT)
    assert result.shape == {"n": "40..200"}
    assert sorted(config["MODE"] for config in result.configs) == [0, 1, 2]
    for n, mode in {40: 1, 63: 1, 86: 1, 94: 2, 131: 2, 200: 2}.items():
        choice = kernel.choice(n=n, device=device)
        assert (choice.origin, choice.config) == ("range", {"MODE": mode}), n
    assert [kernel.choice(n=n, device=device).origin for n in (39, 201)] == ["default"] * 2

    # After an edit, each config is renewed, though one of them loses at most sizes.
    (tmp_path / "k.cu").write_text(source + "// An edit.")
    renewed = command.json(f"tune --stale --device {device} --cache {own_cache} --budget 1s")
    assert sorted(config["MODE"] for config in renewed["ranges"][0]["configs"]) == [0, 1, 2]


@on_each_device
@pytest.mark.filterwarnings("ignore:MODE=1 fails at")
@pytest.mark.parametrize(
    ("is_right", "constraints"),
    [("n < 120", []), ("i < n / 4 * 4", []), ("n % 32 == 0", ["MODE == 0 or n % 8 == 0"])],
    ids=["too large", "no tail", "a weak constraint"],
)
def test_a_config_that_fails_somewhere_spoils_no_call(tmp_path, device, is_right, constraints):
    source = dawdling("MODE == 0", f"y[i] = MODE == 0 || {is_right} ? x[i] : 7;")
    path = write(tmp_path, source, parameters={"MODE": [0, 1]}, constraints=constraints)
    hone.tune_range(path, n=range(32, 129), device=device, **PATIENT)
    kernel = hone.Kernel(path)
    for n in [32, 40, 72, 127, 128, *random.Random(0).sample(range(32, 129), 10)]:
        assert (call(kernel, device, 0 * ones(n), ones(n)) == 1).all(), n


@on_each_device
def test_a_config_runs_only_with_scalars_that_it_passed(tmp_path, device):
    source = dawdling("MODE == 0", "y[i] = (MODE && a < 0 ? 1 : a) * x[i];", more=", float a")
    arguments = [Y, X, N, scalar("a", 2.0, "f32")]
    kernel = hone.Kernel(write(tmp_path, source, parameters={"MODE": [0, 1]}, arguments=arguments))
    kernel.tune_range(n="40..60", device=device, **PATIENT)
    assert kernel.choice(n=50, device=device).config == {"MODE": 1}
    for a in (2.0, 3.0, -3.0):
        assert (call(kernel, device, 0 * ones(50), ones(50), a=a) == a).all()


def test_a_bad_range_is_named(project, command):
    with pytest.raises(TypeError, match="two integers"):
        hone.tune_range(project.path, n=(1, 2, 3), device="host")
    with pytest.raises(ValueError, match="a size that varies"):
        hone.tune_range(project.path, n=5, device="host")
    tuning = f"tune {project} --device host"
    assert "lesser first" in command(f"{tuning} --shape n=9..3", status=2).stderr
    assert "no form for a range" in command(f"{tuning} --shape n=3..9 --t4 t", status=2).stderr
    assert "--misses" in command(f"{tuning} --ranges", status=2).stderr
    project.save(constraints=["n > 100"])
    assert "n > 100" in command(f"{tuning} --shape n=3..9", status=2).stderr


def test_a_range_from_misses_to_its_renewal(project, warm, tmp_path):
    def explained(n):
        return warm.json(f"cache explain {project} --device host --shape n={n}")["results"][0]

    with sqlite3.connect(warm.cache) as database:
        database.executemany(
            "INSERT OR REPLACE INTO misses (op, device, shape, manifest, calls) "
            "SELECT op, device, ?, ?, 1 FROM results LIMIT 1",
            [(f"n={n}", str(project)) for n in (300, 333, 400)],
        )
    tuned = warm.json("tune --misses --ranges --device host --budget 1s")["ranges"]
    assert [each["shape"] for each in tuned] == [{"n": "300..400"}]
    assert {"n": 333} in [sample["sizes"] for sample in tuned[0]["samples"]]
    assert warm.json("cache list --misses")["results"] == []
    assert explained(350)["origin"] == "range"
    assert explained(350)["range"]["samples"] == tuned[0]["samples"]
    assert "config 0 us" in warm(f"cache explain {project} --device host --shape n=350").stdout
    assert "n=300..400" in warm("cache list").stdout
    assert "Time against size" in warm("cache report -o -").stdout

    exported = warm("cache export").stdout
    assert json.loads(exported)["version"] == 2
    (tmp_path / "all.json").write_text(exported)
    warm("cache export --format cache -o copy.db")
    for source in ("all.json", "copy.db"):
        warm(f"cache import {source} {source} --cache from-{source}.db")
        assert warm(f"cache export --cache from-{source}.db").stdout == exported

    source = project.folder / "scale.cu"
    source.write_text(source.read_text() + "// An edit.\n")
    assert explained(350)["origin"] == "default"
    assert warm.json("cache list")["ranges"][0]["status"] == "stale"
    assert (
        len(warm.json("tune --stale --shape n=300..400 --device host --budget 1s")["ranges"]) == 1
    )
    assert explained(350)["origin"] == "range"
    assert warm.json("cache prune --stale")["left"]["ranges"] == 1
