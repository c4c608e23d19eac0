"""The example GEMM, and what a manifest needs for it: the library's headers and tensor maps."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import hone
from own_kernel import X, Y, elementwise, ones, write

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/kernels"


def example_with(folder, **config):
    """A copy of the example whose default config has these values."""
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    manifest = json.loads((folder / "gemm.json").read_text())
    manifest["parameters"] |= {name: [value] for name, value in config.items()}
    (folder / "gemm.json").write_text(json.dumps(manifest))
    return folder / "gemm.json"


def check_gemm(path, device, m, n, k):
    # Small integers make every sum exact, so the result is NumPy's, rounded once.
    random = np.random.default_rng(m)
    a, b, bias = (random.integers(-4, 5, size).astype(np.float32) for size in [(m, k), (n, k), n])
    a[m // 2, k // 2] = np.nan
    expected = torch.from_numpy(np.maximum(a @ b.T + bias, 0)).bfloat16()
    c = torch.full((m, n), -1, dtype=torch.bfloat16, device=device)
    hone.Kernel(path)(c, *(torch.from_numpy(each).bfloat16().to(device) for each in (a, b, bias)))
    torch.testing.assert_close(c.cpu(), expected, rtol=0, atol=0, equal_nan=True)


CONFIGS = [
    {},
    {"CONSUMERS": 1, "TILE_N": 64, "STAGES": 3, "CLUSTER": 1, "GROUP_M": 4},
    {"CONSUMERS": 3, "TILE_N": 192, "STAGES": 3},
]


@pytest.mark.parametrize("config", CONFIGS, ids=str)
def test_the_gemm_on_ragged_sizes(config, tmp_path):
    path = example_with(tmp_path, **config)
    # The first has more tiles than the host device has room for, and goes round the ring.
    for m, n, k in [(400, 264, 200), (1, 8, 8)]:
        check_gemm(path, "cpu", m, n, k)


@pytest.mark.gpu
@pytest.mark.parametrize("config", [*CONFIGS, {"CLUSTER": 1}, {"TILE_N": 128}], ids=str)
def test_the_gemm_on_a_gpu(config, tmp_path):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs an sm_90 GPU")
    path = example_with(tmp_path, **config)
    for m, n, k in [(4096, 4096, 4096), (4999, 3000, 200), (400, 264, 200), (1, 8, 8)]:
        check_gemm(path, "cuda", m, n, k)


def test_the_gemm_passes_its_own_check(command):
    (result,) = command.json(f"bench {EXAMPLES / 'gemm.json'} --device host --shape m=9,n=72,k=72")[
        "results"
    ]
    assert result["error"] <= 1


def test_the_gemm_starts_with_the_registers_that_its_roles_share_out(command):
    # With fewer, a consumer would wait for its own for ever.
    for config, registers in [
        ("TILE_N=256", 168),
        ("TILE_N=64", 168),
        ("CONSUMERS=3,TILE_N=128", 128),
    ]:
        line = f"compile {EXAMPLES / 'gemm.json'} --arch sm_90a --config {config}"
        (kernel,) = command.json(line)["results"][0]["kernels"]
        assert (kernel["registers"], kernel["spill_bytes"]) == (registers, 0)


def test_the_library_hides_no_header_and_sees_no_parameter(tmp_path):
    (tmp_path / "include/common").mkdir(parents=True)
    (tmp_path / "include/common/types.cuh").write_text("constexpr float kOwn = 3;")
    headers = '#include <hone/tile/reduce.cuh>\n#include "common/types.cuh"'
    source = elementwise("y[i] = hone::sum_over_lanes<T>(x[i]) * kOwn;", headers)
    path = write(tmp_path, source, includes=["include"], parameters={"T": [4]})
    hone.Kernel(path)(y := ones(32), ones(32))
    assert y.tolist() == [12] * 32


MAPPED = """#include <hone/kernels.cuh>
__global__ void apply(float* y, const __grid_constant__ hone::TensorMap x) {
  auto* box = reinterpret_cast<float*>(hone::dynamic_shared());
  auto& landed = *reinterpret_cast<hone::Mbarrier*>(box + 16);
  landed.init(1);
  hone::fence_shared_for_async();
  landed.arrive_expecting(64);
  hone::tensor_load(box, x, 4, 2, 1, landed);
  landed.wait(0);
  for (int i = 0; i < 16; ++i) y[i] = box[i];
}"""


def mapped(folder, x=None, first="y", **changes):
    tensor_map = {"array": "x", "box": [1, 2, 8]} | changes
    step = {"kernel": "apply", "arguments": [first, {"tensor_map": tensor_map}]}
    arguments = [Y | {"size": 16}, X | {"size": [2, 3, "n"]} | (x or {})]
    path = write(
        folder, MAPPED, grid=1, block=1, shared_bytes=72, arguments=arguments, steps=[step]
    )
    manifest = json.loads(path.read_text())
    del manifest["kernel"]
    path.write_text(json.dumps(manifest))
    return path


def test_a_box_is_listed_as_the_arrays_extents_are(tmp_path):
    x = np.arange(48, dtype=np.float32).reshape(2, 3, 8)
    hone.Kernel(mapped(tmp_path))(y := ones(16), x)
    assert y.tolist() == [*x[1, 2, 4:], *[0] * 12]


@pytest.mark.parametrize(
    ("changes", "n", "message"),
    [
        ({"array": "xx"}, 8, "tensor_map.array: there is no array 'xx'"),
        ({"box": [2, 8]}, 8, "a side for each of the 3 extents of x"),
        ({"box": [1, 257, 8]}, 8, "from 1 to 256, and is 257"),
        ({"box": [1, 2, 6]}, 8, "a row of the box must be a multiple of 16 bytes, and is 24"),
        ({"box": [1, 1, 16], "swizzle": 32}, 8, "must fit the swizzle's 32 bytes, and is 64"),
        ({"swizzle": 16}, 8, "it must be 0, 32, 64 or 128"),
        ({"x": {"alignment": 4}}, 8, "an alignment of at least 16"),
        ({}, 7, "a row of x must be a multiple of 16 bytes, and is 28"),
        ({}, 0, "TMA cannot describe x, which is empty"),
        (
            {"first": {"tensor_map": {"array": "y", "box": 4}}},
            8,
            "argument 1 is a tensor map over y, but parameter 1 of apply is not",
        ),
    ],
)
def test_a_bad_tensor_map_is_named(changes, n, message, tmp_path, command):
    line = f"compile {mapped(tmp_path, **changes)} --arch sm_90a --shape n={n}"
    assert message in command(line, status=2).stderr
