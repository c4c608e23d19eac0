import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_lint_names_just_the_includes_that_point_upward_or_sideways(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text((ROOT / "CMakeLists.txt").read_text())
    for folder, included in [("cache", "device"), ("core", "cli"), ("cli", "core")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.cpp").write_text(f'#include "{included}/b.hpp"\n')
    script = [sys.executable, ROOT / "scripts/check_layers.py"]
    done = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "core/a.cpp: core does not link cli",
        "cache/a.cpp: cache does not link device",
    ]
