"""Writes small kernels with their manifests, as a user would."""

import json

import numpy as np
import pytest

import hone

# A statement that makes the default config, SLOW=1, lose on any device.
DAWDLE = "if (SLOW) { float f = n; for (int k = 0; k < 500; ++k) f = 1 + 1 / f; if (!f) return; }"
INDEX = "const int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return;"


# A tuner keeps the default while another process uses the GPU.
on_each_device = pytest.mark.parametrize(
    "device", ["host", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.alone])]
)


def array(name, role, kind="f32", size="n", **more):
    return {"name": name, "role": role, "type": kind, "size": size, **more}


def scalar(name, value, kind="i32"):
    return {"name": name, "role": "scalar", "type": kind, "value": value}


Y, X, N = array("y", "out"), array("x", "in"), scalar("n", "n")


def elementwise(body, before="", y="float", x="float", more=""):
    return f"""{before}
__global__ void apply({y}* y, const {x}* x, int n{more}) {{
  {INDEX}
  {body}
}}"""


def write(folder, source, **keys):
    """By default the kernel is apply(y, x, n), with a thread for each element."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "k.cu").write_text(source)
    manifest = {
        "source": "k.cu",
        "kernel": "apply",
        "shape": ["n"],
        "grid": "ceil_div(n, 32)",
        "block": 32,
        "arguments": [Y, X, N],
    }
    (folder / "k.json").write_text(json.dumps(manifest | keys))
    return folder / "k.json"


def tune(path, device="host", **shape):
    return hone.tune(path, device=device, budget=100, timeout=60, progress=False, **shape)


def statuses(result, parameter):
    return {trial.config[parameter]: trial.status for trial in result.trials}


def call(kernel, device, *arrays, **keywords):
    """On NumPy arrays, or on their copies on the GPU. Returns the first."""
    if device == "host":
        kernel(*arrays, **keywords)
        return arrays[0]
    import torch

    placed = [torch.from_numpy(each).cuda() for each in arrays]
    kernel(*placed, **keywords)
    return placed[0].cpu().numpy()


def ones(n):
    return np.ones(n, np.float32)
