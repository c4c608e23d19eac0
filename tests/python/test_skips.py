"""The plugin in skips.py, on a machine whose nvidia-smi is made up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

@pytest.mark.gpu
def test_marked(): pass
def test_cupy(): pytest.importorskip("no_cupy", reason="needs CuPy and a GPU")
def test_package(): pytest.importorskip("no_package")
@pytest.mark.skip(reason="flaky")
def test_excuse(): pass
"""


@pytest.mark.parametrize(
    ("listed", "summary"),
    [("", "1 failed, 2 skipped, 2 errors"), ("GPU 0", "2 failed, 1 passed, 2 errors")],
)
def test_only_a_missing_gpu_excuses_a_test(tmp_path, listed, summary):
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_whole.py").write_text("import pytest; pytest.importorskip('no_package')")
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers = gpu")
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {listed}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    variables = {"PATH": str(tmp_path), "PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-pskips", "--continue-on-collection-errors"],
        env=os.environ | variables | {"CUDA_VISIBLE_DEVICES": "0"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert f" {summary} in " in done.stdout
