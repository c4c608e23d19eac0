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
def part(acceptance, tmp_path):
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
    return made


def test_bad_suites_fail_and_are_the_only_ones_run_again(acceptance, part, tmp_path):
    part.changes = {
        "trimul standard": {"time_us": 700},
        "geqrf fast": {"status": "wrong", "time_us": None},
        "rwkv7.wkv standard": {"origin": "default"},
    }
    record = acceptance.Record(tmp_path / "record.json")
    acceptance.measure(part, record)
    assert part.benched == list(part.times)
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


def test_a_part_whose_time_is_up_asks_to_be_run_again(acceptance, part, tmp_path):
    part.is_over = lambda: len(part.benched) == 2
    with pytest.raises(SystemExit) as stop:
        acceptance.measure(part, acceptance.Record(tmp_path / "record.json"))
    assert stop.value.code == 3
    assert list(acceptance.Record(tmp_path / "record.json").steps) == part.benched


H100 = {"target": "sm_90a", "memory_bytes": 79 << 30}
A100 = {"target": "sm_80", "memory_bytes": 39 << 30}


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
    options = acceptance.checking_steps("")[-1]["Python tests alone"][4:-4]
    command = [sys.executable, "-m", "pytest", str(tmp_path), *options]
    fault, _ = acceptance.run_check(command, acceptance.expected_skips(H100))
    assert fault == "unexpected skips: ['needs CuPy: and a GPU']"
