"""These tests run against the installed package, and the `hone` command inside it."""

import gc
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

import hone

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_configure(config):
    config.pluginmanager.import_plugin("skips")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that need a GPU, for `-m gpu`, and puts JAX's last."""
    # Seconds after JAX's last call, its own thread queries a stream, which spoils any capture.
    items.sort(key=lambda item: "test_jax" in item.nodeid)
    for item in items:
        reasons = [mark.kwargs.get("reason") for mark in item.iter_markers("skipif")]
        if "needs a GPU" in reasons or re.search(r"\[(cuda|gpu)\]|cupy", item.name):
            item.add_marker("gpu")


@pytest.fixture(autouse=True, scope="session")
def session_cache(tmp_path_factory):
    """Keeps the tests away from the user's cache, and lets them share binaries."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    os.environ["HONE_CACHE"] = str(folder / "session.db")


@pytest.fixture(autouse=True)
def no_garbage_on_the_gpu(request):
    """PyTorch's capture fails if an earlier test's graph is collected in the middle of it."""
    if request.node.get_closest_marker("gpu"):
        gc.collect()


@pytest.fixture
def own_cache(tmp_path):
    path = tmp_path / "own.db"
    hone.set_cache(path)
    yield path
    hone.set_cache(None)


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def jax_device(request):
    import jax

    with jax.default_device(jax.devices(request.param)[0]):
        yield


@pytest.fixture
def inference():
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def trimul_calls(monkeypatch):
    """Grows by one each time that a swapped module runs on hone, and not its original forward."""
    from hone._trimul import module

    calls, run = [], module.run
    monkeypatch.setattr(module, "run", lambda *given: calls.append(1) or run(*given))
    return calls


@pytest.fixture
def layer_calls(monkeypatch):
    """Grows by the op's name each time that an attention or a transition runs on hone."""
    from hone._pair import calls

    names, run = [], calls._run
    monkeypatch.setattr(calls, "_run", lambda op, *rest: names.append(op.name) or run(op, *rest))
    return names


@pytest.fixture
def sizes_tried(monkeypatch):
    """Grows by the N of each trial that a swapped module makes for a call's sizes."""
    from hone._swap import sizes

    found, compare = [], sizes._compare
    monkeypatch.setattr(
        sizes, "_compare", lambda *given: found.append(given[5][-1]) or compare(*given)
    )
    return found


class Command:
    """Runs `hone` with a cache of its own."""

    def __init__(self, cache):
        self.cache = cache
        self.environment = {**os.environ, "HONE_CACHE": str(cache)}

    def start(self, line, **variables):
        return subprocess.Popen(
            [sys.executable, "-m", "hone", *line.split()],
            env={**self.environment, **variables},
            cwd=self.cache.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, line, status=0, **variables):
        process = self.start(line, **variables)
        stdout, stderr = process.communicate(timeout=600)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(line, status, stdout, stderr)

    def json(self, line, **variables):
        return json.loads(self(f"{line} --json", **variables).stdout)


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path / "cache.db")


SCALE_SOURCE = """
#include "inner/factor.cuh"
__global__ void scale(float* y, const float* __restrict__ x, float a, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += kFactor * a * x[i];
}
"""


class Project:
    """A user's folder with a small kernel, y += a x, whose configs all share one binary."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "scale.json"
        (folder / "inner").mkdir(parents=True)
        (folder / "scale.cu").write_text(SCALE_SOURCE)
        (folder / "inner/factor.cuh").write_text('#include "../one.h"\n')
        (folder / "one.h").write_text("#include <stdint.h>\nconstexpr int32_t kFactor = 1;\n")
        self.manifest = {
            "name": "scale",
            "source": "scale.cu",
            "kernel": "scale",
            "shape": ["n"],
            "parameters": {"BLOCK": [128, 32, 64]},
            "grid": ["ceil_div(n, BLOCK)"],
            "block": ["BLOCK"],
            "arguments": [
                {"name": "y", "role": "inout", "type": "f32", "size": "n"},
                {"name": "x", "role": "in", "type": "f32", "size": "n"},
                {"name": "a", "role": "scalar", "type": "f32", "value": 2.0},
                {"name": "n", "role": "scalar", "type": "i32", "value": "n"},
            ],
        }
        self.save()

    def save(self, **changes):
        self.manifest |= changes
        self.path.write_text(json.dumps(self.manifest, indent=2))

    def __str__(self):
        return str(self.path)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def warm_cache(tmp_path_factory):
    """Has the binaries that the project's kernel needs, and results for n=100 and n=1000."""
    folder = tmp_path_factory.mktemp("warm")
    command = Command(folder / "cache.db")
    command(f"tune {Project(folder / 'project')} --device host --shape n=100 --shape n=1000")
    return command.cache


@pytest.fixture
def warm(command, warm_cache):
    """The command, with a copy of that cache."""
    shutil.copy(warm_cache, command.cache)
    return command
