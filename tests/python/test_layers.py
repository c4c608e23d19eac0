import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_lint_names_just_what_breaks_the_layers(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text((ROOT / "CMakeLists.txt").read_text())
    for folder, included in [("cache", "device"), ("core", "cli"), ("cli", "core")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.cpp").write_text(f'#include "{included}/b.hpp"\n')
    for name, text in {
        "templates/qr/results/qr.json": "",
        "api/a.cpp": "void prepare_qr();",
        "python/hone/__init__.py": "from hone import a, c",
        "python/hone/a.py": "from hone import b, c",
        "python/hone/b.py": "def later():\n    from hone.a import thing",
        "python/hone/c.py": "import sys",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    script = [sys.executable, ROOT / "scripts/check_layers.py"]
    done = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "core/a.cpp: core does not link cli",
        "cache/a.cpp: cache does not link device",
        "api/a.cpp: api must not know of qr",
        "These import each other: hone.a, hone.b",
    ]
