"""Arguments with the role `constant`, and __constant__ memory that nothing fills."""

import numpy as np
import pytest

import hone
from own_kernel import (
    N,
    X,
    Y,
    array,
    call,
    elementwise,
    on_each_device,
    ones,
    statuses,
    tune,
    write,
)

TAPS = array("taps", "constant", size=4)
FILTER = elementwise("y[i] = x[i] * taps[i % 4];", "__constant__ float taps[4];")


@on_each_device
def test_tuning_fills_them_and_so_finds_a_wrong_tap(tmp_path, device):
    source = elementwise("y[i] = x[i] * taps[TAP];", "__constant__ float taps[4];")
    path = write(tmp_path, source, parameters={"TAP": [0, 3]}, arguments=[Y, X, TAPS, N])
    assert statuses(tune(path, device, n=64), "TAP") == {0: "ok", 3: "wrong"}


@on_each_device
@pytest.mark.parametrize(
    ("declaration", "symbol"),
    [
        ("static __device__ float taps[2 * 2];", "taps"),
        ("namespace f { __constant__ float other, taps[4]; } using namespace f;", "f::taps"),
    ],
    ids=["static", "namespace"],
)
def test_each_call_has_its_own_values_and_the_rest_is_zero(tmp_path, device, declaration, symbol):
    source = elementwise("y[i] = x[i] * taps[i % 4];", declaration)
    taps = array("weights", "constant", size="k", symbol=symbol)
    kernel = hone.Kernel(write(tmp_path, source, shape=["n", "k"], arguments=[Y, X, taps, N]))
    assert call(kernel, device, ones(4), ones(4), 3 * ones(4)).tolist() == [3, 3, 3, 3]
    assert call(kernel, device, ones(4), ones(4), 5 * ones(2)).tolist() == [5, 5, 0, 0]
    with pytest.raises(RuntimeError, match="given 20 bytes, and the source declares it with 16"):
        call(kernel, device, ones(4), ones(4), ones(5))


@pytest.mark.parametrize("arch", ["sm_90a", "host"])
def test_reading_one_that_nothing_fills_is_refused(tmp_path, command, arch):
    before = """#define CONSTANT static __constant__
    CONSTANT float taps[4] = {0};
    __constant__ float given[] = {1, 2}, zero = 0, others[2];
    __device__ __noinline__ float tap(int i) { return taps[i % 4]; }
    __global__ void another(float* y) { y[0] = others[0]; }"""
    source = elementwise("y[i] = given[i % 2] + zero + (READS ? tap(i) : x[i]);", before)
    path = write(tmp_path, source, parameters={"READS": [0, 1]})
    command(f"compile {path} --arch {arch}")
    said = command(f"compile {path} --arch {arch} --config READS=1", status=2).stderr
    assert "reads the __constant__ variable taps, which nothing fills" in said


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"name": "tops"}, "no __constant__ or __device__ variable named 'tops'"),
        ({"type": "i32"}, "the constant taps is of i32, but the source's variable is not"),
        ({"symbol": "taps);//"}, "is not the name of a variable"),
    ],
)
def test_a_constant_is_held_against_the_source(tmp_path, command, change, said):
    path = write(tmp_path, FILTER, arguments=[Y, X, TAPS | change, N])
    assert said in command(f"compile {path} --arch sm_80", status=2).stderr


def test_steps_cannot_share_a_device_variable(tmp_path, command):
    source = """__device__ float total; __device__ const float kOne = 1;
    __global__ void first(float* y, const float* x, int n) { total = kOne * x[0]; }
    __global__ void second(float* y, const float* x, int n) { y[0] = kOne * SHARED; }"""
    for shared, status in [("x[0]", 0), ("total", 2)]:
        path = write(
            tmp_path, source.replace("SHARED", shared), kernel=None, steps=["first", "second"]
        )
        said = command(f"compile {path} --arch sm_80", status=status).stderr
    assert "first and second both use the __device__ variable total" in said


@pytest.mark.gpu
def test_streams_and_graphs_each_see_their_own_values(tmp_path):
    import torch

    body = """const long long start = clock64();
    while (clock64() - start < 2000000) {}
    y[i] = x[i] * taps[clock64() < 0 ? 0 : i % 4];"""
    source = elementwise(body, "__constant__ float taps[4];")
    kernel = hone.Kernel(write(tmp_path, source, arguments=[Y, X, TAPS, N]))
    x = torch.ones(64, device="cuda")
    lanes = [(torch.cuda.Stream(), torch.zeros_like(x), x[:4] * value) for value in range(1, 7)]
    graphs = {}
    for stream, y, taps in lanes[:3]:
        graphs[stream] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graphs[stream], stream=stream, capture_error_mode="thread_local"):
            kernel(y, x, taps)
    for _ in range(5):
        torch.cuda.synchronize()
        for stream, y, taps in lanes:
            with torch.cuda.stream(stream):
                taps += 10
                graphs[stream].replay() if stream in graphs else kernel(y, x, taps)
        torch.cuda.synchronize()
        for _, y, taps in lanes:
            np.testing.assert_array_equal(y.cpu(), taps[0].item())
