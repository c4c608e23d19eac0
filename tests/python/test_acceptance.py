"""The acceptance's skips, and its benchmarks with a `hone bench` that gives the shipped times."""

import argparse
import importlib
import shutil
import sys
from pathlib import Path

import pytest

import hone

ROOT = Path(__file__).parents[2]


@pytest.fixture
def acceptance(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "scripts/gpu")
    module = importlib.import_module("acceptance")
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/performance.md", tmp_path / "docs")
    monkeypatch.setattr(module.performance_page, "ROOT", tmp_path)
    return module


@pytest.fixture
def part(acceptance, tmp_path, monkeypatch):
    class Replaying(acceptance.Part):
        def json(self, *words, may_fail=False):
            if words[0] != "bench":
                return super().json(*words, may_fail=may_fail)
            title = f"{words[1]} {words[3]}"
            self.benched.append(title)
            changes = {"status": "ok", "origin": "tuned"} | self.changes.get(title, {})
            return {"results": [row | changes for row in self.times[title]]}

    arguments = argparse.Namespace(bin=Path(hone.__file__).parent / "bin", minutes=5)
    made = Replaying(arguments, tmp_path / "empty.db")
    made.times = acceptance.performance_page.shipped_results(made.suites())
    made.benched, made.changes = [], {}
    monkeypatch.setattr(
        acceptance.time_from_pytorch, "measure_all", lambda: made.benched.append("from PyTorch")
    )
    monkeypatch.setattr(acceptance.pytorch_qr, "add_baselines", lambda *_: None)
    return made


def test_bad_suites_fail_and_are_the_only_ones_run_again(acceptance, part, tmp_path):
    part.changes = {
        "trimul standard": {"time_us": 700},
        "geqrf fast": {"status": "wrong", "time_us": None},
        "rwkv7.wkv standard": {"origin": "default"},
    }
    record = acceptance.Record(tmp_path / "record.json")
    acceptance.measure(part, record)
    assert part.benched == [*part.times, "from PyTorch"]
    assert sorted(record.failures) == sorted(part.changes)
    committed = (ROOT / "docs/performance.md").read_text()
    assert (tmp_path / "docs/performance.md").read_text() == committed

    part.benched, part.changes = [], {}
    resumed = acceptance.Record(tmp_path / "record.json")
    acceptance.measure(part, resumed)
    assert part.benched == record.failures
    assert not resumed.failures

    page = acceptance.performance_page
    expected = page.filled(committed, part.times, page.BENCHED)
    assert (tmp_path / "docs/performance.md").read_text() == expected


def test_pytorch_is_timed_on_the_suites_whose_peer_it_is(acceptance, monkeypatch):
    # The size of the first result, Q or the packed factors, stands in for a time.
    monkeypatch.setattr(acceptance.pytorch_qr, "time_us", lambda call, _: call()[0].numel())
    page = acceptance.performance_page
    peers = {}
    for suite in ["qr optimizer", "geqrf everyday", "geqrf standard"]:
        shape = {"batch": 2, "m": 3, "n": 5, "dtype": "f32"}
        results = [{"op": "qr", "device": page.CARD, "shape": shape, "baselines_us": {}}]
        acceptance.pytorch_qr.add_baselines(suite, results, "cpu")
        (case,) = page.cases_of(suite, {suite: results})
        peers[case.peer] = case.peer_us
    assert peers == {
        "torch.linalg.qr, measured": 2 * 3 * 3,
        "torch.geqrf, measured": 2 * 3 * 5,
        "best public entry, quoted": page.QUOTED["geqrf standard"]["times_us"][0],
    }


def test_a_part_whose_time_is_up_asks_to_be_run_again(acceptance, part, tmp_path):
    part.is_over = lambda: len(part.benched) == 2
    with pytest.raises(SystemExit) as stop:
        acceptance.measure(part, acceptance.Record(tmp_path / "record.json"))
    assert stop.value.code == 3
    assert list(acceptance.Record(tmp_path / "record.json").steps) == part.benched


H100 = {"target": "sm_90a", "memory_bytes": 79 << 30}
A100 = {"target": "sm_80", "memory_bytes": 39 << 30}


def test_each_listed_test_is_a_step_and_only_failed_ones_run_again(
    acceptance, part, tmp_path, monkeypatch
):
    program = tmp_path / "hone_tests"
    program.write_text(
        "#!/bin/sh\nprintf 'A.\\n  one\\n  two/gpu  # GetParam() = 1\\nB/C.\\n  three\\n'"
    )
    program.chmod(0o755)
    part.bin = tmp_path
    ran = []

    def run_check(command, expected):
        ran.append(command[-1].removeprefix("--gtest_filter="))
        return "a race" if "--tool=racecheck" in command and ran[-1] == "A.one" else "", 0

    monkeypatch.setattr(acceptance, "run_check", run_check)
    monkeypatch.setattr(acceptance.os, "cpu_count", lambda: 1)
    file = tmp_path / "test_some.py"
    file.touch()
    step = acceptance.Step("some", ["pytest", "some"], [file])
    monkeypatch.setattr(acceptance, "python_steps", lambda _, in_parallel: [step] * in_parallel)
    record = acceptance.Record(tmp_path / "record.json")
    acceptance.check(part, record, H100)
    listed = ["A.one", "A.two/gpu", "B/C.three"]
    assert ran == [*listed, "some", *listed, *listed]
    assert record.failures == ["racecheck A.one"]

    ran.clear()
    acceptance.check(part, acceptance.Record(tmp_path / "record.json"), H100)
    assert ran == ["A.one"]

    ran.clear()
    file.write_text("# edited")
    acceptance.check(part, acceptance.Record(tmp_path / "record.json"), H100)
    assert ran == ["some", "A.one"]

    ran.clear()
    part.is_over = lambda: True
    with pytest.raises(SystemExit) as stop:
        acceptance.check(part, acceptance.Record(tmp_path / "record.json"), H100)
    assert (stop.value.code, ran) == (3, [])


def test_each_python_file_with_the_marked_tests_is_a_step(acceptance, tmp_path, monkeypatch):
    folder = tmp_path / "tests/python"
    folder.mkdir(parents=True)
    (tmp_path / "pytest.ini").touch()
    for name, marker, count in [("few", "gpu", 2), ("many", "gpu", 25), ("other", "slow", 1)]:
        (folder / f"test_{name}.py").write_text(
            f"import pytest\n@pytest.mark.{marker}\n"
            f"@pytest.mark.parametrize('n', range({count}))\ndef test(n): assert n < 2\n"
        )
    monkeypatch.setattr(acceptance, "ROOT", tmp_path)
    many, few = acceptance.python_steps("gpu", in_parallel=True)
    assert (many.test_files, few.test_files) == (
        [folder / "test_many.py"],
        [folder / "test_few.py"],
    )
    assert "--numprocesses=2" in many.command
    assert "assert 2 < 2" in acceptance.run_check(many.command, set())[0]
    assert acceptance.run_check(few.command, set())[0] == ""


@pytest.mark.parametrize(
    ("reason", "gpu", "is_expected"),
    [
        ("needs a GPU", A100, False),
        ("needs sm_90", A100, True),
        ("needs sm_90", H100, False),
        ("needs 70 GiB", A100, True),
        ("needs 70 GiB", H100, False),
        ("", H100, False),
    ],
)
def test_a_cpp_skip_must_be_explained_by_the_gpu(acceptance, reason, gpu, is_expected):
    output = f"tests/a_test.cpp:12: Skipped\n{reason}\n[  SKIPPED ] A.B\n[  PASSED  ] 3 tests."
    fault, _ = acceptance.run_check(["echo", output], acceptance.expected_skips(gpu))
    assert fault == ("" if is_expected else f"unexpected skips: {[reason]}")


def test_an_unexpected_python_skip_fails_its_step(acceptance, tmp_path):
    (tmp_path / "test_some.py").write_text(
        "import pytest\n"
        "def test_expected(): pytest.skip('needs the tiny checkpoint')\n"
        "def test_unexpected(): pytest.skip('needs CuPy: and a GPU')\n"
    )
    command = [sys.executable, "-m", "pytest", str(tmp_path), *acceptance.PYTEST_OPTIONS]
    fault, _ = acceptance.run_check(command, acceptance.expected_skips(H100))
    assert fault == "unexpected skips: ['needs CuPy: and a GPU']"
