"""The scripts that ship results, on the host device and into a folder of the test's."""

import importlib
import json
import sys
from itertools import permutations
from pathlib import Path

import pytest

import hone

OP, RANGE = "rwkv7.act_tanh", "batch=2..4,channels=128"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts/gpu")
    return importlib.import_module


def test_no_listed_range_stands_for_another(script):
    for shapes in script("ship_results").RANGES.values():
        for first, second in permutations(shapes, 2):
            assert not {*first.split(",")} <= {*second.split(",")}


def test_a_range_is_shipped_once_and_renewed(script, monkeypatch, tmp_path, capsys):
    shipping, renewing = script("ship_results"), script("renew_results")
    (tmp_path / "templates/rwkv7").mkdir(parents=True)
    monkeypatch.setattr(script("parts"), "ROOT", tmp_path)
    monkeypatch.setattr(shipping, "RANGES", {OP: [RANGE]})
    monkeypatch.setattr(shipping.performance_page, "write_shipped", lambda _: None)
    file = tmp_path / f"templates/rwkv7/results/{OP}.json"

    def run(module, line=""):
        folder = Path(hone.__file__).parent / "bin"
        monkeypatch.setattr(sys, "argv", ["script", "--bin", str(folder), *line.split()])
        module.main()
        return capsys.readouterr().out

    line = "--only ranges --range-budget 1s --device host"
    assert run(shipping, line).startswith(f"{OP} {RANGE}: ")
    shipped = file.read_text()
    assert run(shipping, line) == ""
    run(renewing)
    assert file.read_text() == shipped

    export = json.loads(shipped)
    export["ranges"][0]["configs"][0]["sources"] = "0" * 32
    file.write_text(json.dumps(export))
    with pytest.raises(SystemExit, match=r"stale:\nrwkv7.act_tanh batch=2\.\.4"):
        run(renewing)
    assert run(shipping, line).startswith(f"{OP} {RANGE}: ")
    assert "0" * 32 not in file.read_text()


@pytest.mark.parametrize("label", ["Ours, forward", "Ours, training"])
def test_a_peer_that_is_timed_replaces_only_itself_or_a_slower_one(script, monkeypatch, label):
    timing = script("time_from_pytorch")
    entry = {"peer": "Old 1", "source": "quoted", "sizes": ["5, 16"], "peer_us": [5.0]}
    monkeypatch.setattr(timing.performance_page, "FROM_PYTORCH", {label: entry})
    # The number of results stands in for a time: y, or the gradients of x and eight weights.
    monkeypatch.setattr(timing, "time_us", lambda call: float(len(call())))
    trains = label.endswith("training")

    timing.measure(label, {"New 1": hone.triangle_multiplicative_update}, "cpu")
    assert entry["hone_us"] == [9 if trains else 1]
    assert entry["peer"] == ("Old 1" if trains else "New 1")
    timing.measure(label, {"Old 2": hone.triangle_multiplicative_update}, "cpu")
    assert (entry["peer"], entry["source"]) == ("Old 2" if trains else "New 1", "measured")
