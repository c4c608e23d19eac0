import gzip
import itertools
import json
import math
import statistics
from pathlib import Path

import pytest

RECORDED = Path(__file__).parents[3] / "shared/data/search-spaces"


def recording():
    values = {"block": [32, 64, 96, 128, 256], "tile": [1, 2, 4, 8], "method": ["a", "b", "c"]}
    cache = {}
    for block, tile, method in itertools.product(*values.values()):
        time = 1 + math.log2(block * tile / 512) ** 2 + (method != "b") + tile / 100
        entry = {"block": block, "tile": tile, "method": method, "times": [time] * 3}
        cache[f"{block},{tile},{method}"] = entry | {
            "time": time if block * tile <= 1024 else "CompilationFailedConfig"
        }
    return {"tune_params_keys": list(values), "tune_params": values, "cache": cache}


def test_each_strategy(command, tmp_path):
    text = json.dumps(recording())
    (tmp_path / "whole.gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "interrupted.json").write_text(text[:-2] + ",\n")
    for strategy in ("guided", "random", "exhaustive"):
        (result,) = command.json(f"replay whole.gz --strategy {strategy} --seed 3")["results"]
        assert result["config"] == {"block": 256, "method": "b", "tile": 2}
        assert [t["status"] for t in result["trials"]].count("compile_error") == 3
        assert len(result["trials"]) == 60
    line = "replay interrupted.json --evaluations 20 --seed 1"
    assert command.json(line) == command.json(line)
    assert command.json(line)["results"][0]["time_us"] == pytest.approx(1020, rel=0.05)


def test_the_search_sees_only_the_times_that_it_asks_for(command, tmp_path):
    def trials(space):
        (tmp_path / "space.json").write_text(json.dumps(space))
        return command.json("replay space.json --evaluations 12")["results"][0]["trials"]

    space = recording()
    before = trials(space)
    asked = {"{block},{tile},{method}".format(**trial["config"]) for trial in before}
    for key in space["cache"].keys() - asked:
        space["cache"][key]["time"] = 1e-3
    assert trials(space) == before


@pytest.mark.parametrize("content", [b"{}", b"[1", gzip.compress(b"{}" * 999, mtime=0)[:-9]])
def test_a_bad_file_is_named(command, tmp_path, content):
    (tmp_path / "bad").write_bytes(content)
    assert "bad" in command("replay bad", status=2).stderr


@pytest.mark.skipif(not RECORDED.exists(), reason="needs the recorded search spaces")
def test_recorded_spaces(command):
    medians = []
    for file in RECORDED.glob("*.gz"):
        lines = [f"replay {file} --evaluations 100 --seed {seed}" for seed in range(9)]
        needed = [command.json(line)["results"][0]["evaluations_to_5_percent"] for line in lines]
        medians.append(statistics.median(count or 400 for count in needed))
    assert statistics.geometric_mean(medians) <= 27


def test_a_time_that_is_no_number_is_a_failure(command, tmp_path):
    recorded = recording() | {"device_name": None}
    recorded["cache"]["32,1,a"]["time"] = math.nan
    recorded["cache"]["32,1,b"]["time"] = math.inf
    (tmp_path / "odd.json").write_text(json.dumps(recorded))
    (result,) = command.json("replay odd.json --strategy exhaustive")["results"]
    assert [trial["status"] for trial in result["trials"][:3]] == ["launch_error"] * 2 + ["ok"]
