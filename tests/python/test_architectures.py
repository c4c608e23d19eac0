"""Compiling for a GPU that is not here."""

import json
import subprocess
from pathlib import Path

import pytest

SHIPPED = Path(__file__).parents[2] / "templates/rwkv7/results"
OLD_NVRTC = """
extern "C" int nvrtcVersion(int* major, int* minor) { *major = 12; *minor = 4; return 0; }
"""


@pytest.fixture
def old_nvrtc(tmp_path):
    """Says that it is the release in PyTorch 2.5, and can do nothing else."""
    library = tmp_path / "lib/libnvrtc.so.12"
    library.parent.mkdir()
    words = ["-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-xc++", "-", "-o", library]
    subprocess.run(["c++", *words], input=OLD_NVRTC, text=True, check=True)
    return library


def test_a_loaded_nvrtc_that_is_too_old_is_passed_over(command, project, old_nvrtc):
    line = f"compile {project} --shape n=8 --arch sm_120"
    (result,) = command.json(line, LD_PRELOAD=str(old_nvrtc))["results"]
    assert result["kernels"][0]["registers"] > 0


def test_with_no_newer_nvrtc_the_release_needed_is_named(command, project, old_nvrtc, tmp_path):
    line = f"compile {project} --shape n=8 --arch sm_120"
    error = command(line, status=1, HONE_CUDA_PATH=str(tmp_path)).stderr
    assert f"{old_nvrtc} is NVRTC 12.4, and sm_120 needs 12.8 or later" in error


def test_a_filled_cache_serves_any_number_of_sms(command, tmp_path):
    # The default for these 40 heads takes 4, 2 or 1 rows a thread, as the SMs grow in number.
    line = "compile rwkv7.wkv --shape batch=1,tokens=4,channels=2560 --arch sm_89"
    command(line)

    # Once a card has a result, the command wants its binaries too, and now cannot compile any.
    export = json.loads((SHIPPED / "rwkv7.wkv.json").read_text())
    cards = [f"A card (sm_89, {count} SMs)" for count in (20, 142, 200)]
    export["results"] = [export["results"][-1] | {"device": card} for card in cards]
    (tmp_path / "cards.json").write_text(json.dumps(export))
    command("cache import cards.json")
    command(line, HONE_CUDA_PATH=str(tmp_path))
    assert "NVRTC" in command(f"{line} --config THREADS=32", 1, HONE_CUDA_PATH=str(tmp_path)).stderr
