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


def everything(command, name):
    (result,) = command.json(f"replay {name} --strategy exhaustive")["results"]
    return [(trial["config"], trial["status"], trial["time_us"]) for trial in result["trials"]]


def t4_result(block, invalidity="correct", time=None, unit="", runtimes=(), correctness=1):
    return {
        "configuration": {"block": block},
        "times": {"runtimes": list(runtimes)},
        "invalidity": invalidity,
        "correctness": correctness,
        "measurements": [] if time is None else [{"name": "time", "value": time, "unit": unit}],
    }


def test_t4_results(command, tmp_path):
    results = [
        t4_result(9, time=2),
        t4_result(8, time=3, unit="us"),
        t4_result(7, runtimes=[1, 2]),
        t4_result(6, "compile", "CompilationFailedConfig"),
        t4_result(5, "runtime"),
        t4_result(4, "timeout"),
        t4_result(3, "constraints"),
        t4_result(2, "correctness", 1e-9),
        t4_result(1, time=1e-9, correctness=0),
    ]
    failures = ["wrong", "wrong", "launch_error", "timeout", "crashed", "compile_error"]
    for unit, us in (("miliseconds", 1e3), ("seconds", 1e6)):
        text = json.dumps({"results": results, "metadata": {"timeunit": unit}})
        (tmp_path / "t4.json").write_text(text)
        configs, statuses, times = zip(*everything(command, "t4.json"), strict=True)
        assert [config["block"] for config in configs] == list(range(1, 10))
        assert list(statuses) == failures + ["ok"] * 3
        assert times[6:] == (1.5 * us, 3, 2 * us)


def test_its_own_t4_files_replay_one_problem_at_a_time(warm, tmp_path):
    (tmp_path / "space.json").write_text(json.dumps(recording()))
    warm("replay space.json --strategy random --t4 t4.json")
    again, first = (sorted(everything(warm, name), key=str) for name in ("t4.json", "space.json"))
    assert again == first
    warm("cache export --format t4 -o both.json")
    assert "--shape" in warm("replay both.json", status=2).stderr
    warm("cache export --format t4 --shape n=100 -o one.json")
    assert [trial[0] for trial in everything(warm, "one.json")] == [
        {"BLOCK": block} for block in (32, 64, 128)
    ]


def test_failures_as_kernel_tuner_marks_them(command, tmp_path):
    entries = [
        {"time": 2.0, "power": [math.nan, -math.inf]},
        {"__error__": "CompilationFailedConfig"},
        {"__error__": "RuntimeFailedConfig", "time": 1.0},
        {"__error__": "InvalidConfig", "time": 1.0},
        {"GFLOP/s": "RuntimeFailedConfig"},
    ]
    space = {
        "tune_params_keys": ["times", "tile"],
        # A run may be resumed with more values, and the header is not written again.
        "tune_params": {"times": [0, 1, 2], "tile": [[1, 2]]},
        "cache": {str(i): {"times": i, "tile": [1, 2]} | entry for i, entry in enumerate(entries)},
    }
    for sort_keys in (False, True):
        (tmp_path / "space.json").write_text(json.dumps(space, sort_keys=sort_keys))
        statuses = [trial[1] for trial in everything(command, "space.json")]
        assert statuses == ["ok", "compile_error", "crashed", "launch_error", "crashed"]


def test_a_file_may_stop_anywhere(command, tmp_path):
    head = '{"tune_params_keys": ["b"], "tune_params": {"b": [1, 2]}, "cache": {\n'
    head += '"1": {"b": 1, "time": 2.5}'
    last = ',\n"2": {"b": 2, "time": 1.5e-1, "times": [1, NaN], "s": "}\\""}'
    for cut in range(len(last) + 1):
        (tmp_path / "cut.json").write_text(head + last[:cut] + "\0" * (cut % 2))
        done = command("replay cut.json --json")
        assert "unfinished" in done.stderr
        best = json.loads(done.stdout)["results"][0]["time_us"]
        assert best == (150 if cut == len(last) else 2500)
    (tmp_path / "damaged.json").write_text(head + last[:9] + last + "}}")
    assert "not valid JSON" in command("replay damaged.json", status=2).stderr


def test_a_time_that_is_no_number_is_a_failure(command, tmp_path):
    recorded = recording() | {"device_name": None}
    recorded["cache"]["32,1,a"]["time"] = math.nan
    recorded["cache"]["32,1,b"]["time"] = math.inf
    (tmp_path / "odd.json").write_text(json.dumps(recorded))
    (result,) = command.json("replay odd.json --strategy exhaustive")["results"]
    assert [trial["status"] for trial in result["trials"][:3]] == ["launch_error"] * 2 + ["ok"]
