"""Runs the manual's examples. Those that are fragments get small arrays for their free names."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import hone
import pair_reference
import rwkv7_model_reference
import trimul_modules
import trimul_reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/kernels", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def free_names(page):
    x, mask, weights = trimul_reference.inputs(n=5, leading=(1,))
    names = {"hone": hone, "np": np, "x": x, "mask": mask, "weights": weights}
    names |= {name: np.eye(4, dtype=np.float32) for name in "abc"}
    names |= {name: np.ones((2, 3, 8), np.float32) for name in ("out", "q", "k", "v")}
    if page.name == "rwkv7-model.md" or page.name == "README.md":
        Path("model.safetensors").write_bytes(
            rwkv7_model_reference.safetensors(rwkv7_model_reference.checkpoint())
        )
        Path("chat.pth").write_bytes(
            rwkv7_model_reference.pickled(rwkv7_model_reference.tuned_state())
        )
    if page.name in ("trimul.md", "README.md"):
        names["model"] = trimul_modules.Trunk()
        names |= {"z": torch.from_numpy(x), "pair_mask": torch.from_numpy(mask)}
    if page.name == "pair.md":
        names |= pair_reference.names_in_the_manual()
    return names


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples(page, folder, monkeypatch):
    monkeypatch.setattr(hone._dispatch, "device_name", lambda _: "host")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    names = free_names(page)
    for block in blocks(page, "python"):
        # These have tests of their own: on a local cluster, and in a process of its own.
        if "hone.ray" not in block and "kernel.tune(" not in block:
            exec(compile(block, str(page), "exec"), names)


def test_cpp_examples_compile(folder):
    functions = "".join(
        f"void example_{number}() {{\n{re.sub('^#include.*', '', block)}}}\n"
        for number, block in enumerate(block for page in PAGES for block in blocks(page, "cpp"))
    )
    Path("examples.cpp").write_text(
        "#include <hone/hone.hpp>\n#include <iostream>\n"
        "extern hone::Dispatcher dispatcher; hone::TrimulWeights weights; hone::Stream stream;\n"
        "hone::TrimulGradients gradients;\n"
        f"float *x, *y, *dx, *dy, *mask, *a, *b, *c; int m, n, k;\n{functions}"
    )
    command = [
        os.environ.get("CXX", "g++"),
        "-std=c++20",
        "-fsyntax-only",
        f"-I{ROOT}/include",
        "examples.cpp",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands_work_or_lack_only_a_gpu(page, folder):
    Path("shapes.csv").write_text("n\n8\n")
    Path("served.csv").write_text("n,dim,hidden\n8,8,8\n")
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "HONE_CACHE": "cache.db"}

    def run(*words):
        return subprocess.run(
            [sys.executable, "-m", *words], env=environment, capture_output=True, text=True
        )

    no_gpu = run("hone", "bench", "trimul").stderr
    assert "--device host" in no_gpu
    for line in "".join(blocks(page, "sh")).replace("$SLURM_ARRAY_TASK_ID", "1").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] != ["hone"]:
            continue
        if "part-*.db" in words:
            run(
                "hone",
                "cache",
                "import",
                ROOT / "templates/qr/results/qr.json",
                "--cache=part-1.db",
            )
            words[words.index("part-*.db")] = "part-1.db"
        done = run(*words)
        lacks_gpu = words[1] in ("tune", "bench") and (done.returncode, done.stderr) == (1, no_gpu)
        assert done.returncode == 0 or lacks_gpu, f"{line}\n{done.stderr}"


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ], f"{page.name}: {anchor}"
