"""Compiler options, files with host code, the standard library, and T1 files."""

import json
import re
import shutil

import pytest

import hone
from own_kernel import call, elementwise, on_each_device, ones, statuses, tune, write

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

WITH_HOST_CODE = (
    """#include <cuda_runtime.h>
#include <iostream>
#include <vector>
"""
    + elementwise("y[i] = BY * x[i];")
    + """
int main() {
  std::vector<float> host(32);
  float* device = nullptr;
  cudaMalloc(&device, 128);
  apply<<<1, 32>>>(device, device, 32);
  std::cout << host[0] << std::endl;
}"""
)


def ptx(command, path):
    return command(f"compile {path} --arch sm_90 --emit ptx").stdout


def test_options_reach_the_compiler(tmp_path, command):
    source = elementwise("y[i] = sinf(x[i]);")
    assert "sin.approx" not in ptx(command, write(tmp_path, source))
    assert "sin.approx" in ptx(command, write(tmp_path, source, options=["--use_fast_math"]))


@on_each_device
def test_an_option_can_be_tuned(tmp_path, device):
    options = ["-DBY={FACTOR + 1}", "--maxrregcount={32 * FACTOR}"]
    path = write(
        tmp_path, elementwise("y[i] = BY * x[i];"), options=options, parameters={"FACTOR": [1, 2]}
    )
    assert statuses(tune(path, device, n=40), "FACTOR") == {1: "ok", 2: "wrong"}


@pytest.mark.parametrize(
    "option",
    ["-ccbin=/bin/echo", "--run", "-DX=$(touch made)", "-Xcompiler=-B.", "-o/tmp/x", "-DX={nope}"],
)
def test_an_option_cannot_run_or_write_anything(tmp_path, command, option):
    path = write(tmp_path, elementwise("y[i] = x[i];"), options=[option], compiler="nvcc")
    assert "k.json: options[0]" in command(f"compile {path} --arch sm_90", status=2).stderr


def test_nvrtc_suggests_nvcc_for_host_code(tmp_path, command):
    path = write(tmp_path, WITH_HOST_CODE, constants={"BY": 2})
    assert '"compiler": "nvcc"' in command(f"compile {path} --arch sm_90", status=1).stderr


@needs_nvcc
def test_nvcc_compiles_a_file_with_host_code(tmp_path, command):
    path = write(tmp_path, WITH_HOST_CODE, constants={"BY": 2}, compiler="nvcc")
    assert re.search(r"\.entry \w*apply", ptx(command, path))


@needs_nvcc
@on_each_device
def test_a_file_with_host_code_is_tuned_and_called(tmp_path, device):
    path = write(tmp_path, WITH_HOST_CODE, parameters={"BY": [2, 3]}, compiler="nvcc")
    assert statuses(tune(path, device, n=40), "BY") == {2: "ok", 3: "wrong"}
    assert (call(hone.Kernel(path), device, ones(40), ones(40)) == 2).all()


@on_each_device
def test_device_code_has_the_standard_library(tmp_path, command, device):
    headers = "".join(
        f"#include <{name}>\n"
        for name in ("algorithm", "limits", "type_traits", "cstdio", "cublas_v2.h")
    )
    body = """static_assert(std::is_same_v<uint, unsigned>);
  y[i] = std::max(std::min(x[i], std::numeric_limits<float>::max()), 3.0f);"""
    path = write(tmp_path, elementwise(body, headers))
    assert ".entry" in ptx(command, path)
    assert (call(hone.Kernel(path), device, ones(40), ones(40)) == 3).all()


def t1_file(folder, **kernel):
    (folder / "k.cu").write_text(elementwise("y[i] = x[i] + (block_size_x == 96);"))
    vector = {
        "Type": "float",
        "MemoryType": "Vector",
        "Size": "ProblemSize[0]",
        "FillType": "Random",
    }
    t1 = {
        "General": {"BenchmarkName": "copy", "OutputFormat": "JSON"},
        "ConfigurationSpace": {
            "TuningParameters": [
                {
                    "Name": "block_size_x",
                    "Type": "int",
                    "Values": "[32 * i for i in range(1, 5)]",
                    "Default": 64,
                }
            ],
            "Conditions": [{"Expression": "block_size_x != 128", "Parameters": ["block_size_x"]}],
        },
        "KernelSpecification": {
            "Language": "CUDA",
            "KernelName": "apply",
            "KernelFile": "k.cu",
            "GlobalSizeType": "CUDA",
            "LocalSize": {"X": "block_size_x"},
            "GlobalSize": {"X": "(200 + block_size_x - 1) // block_size_x"},
            "ProblemSize": [200],
            "Arguments": [
                vector | {"Name": "y", "AccessType": "WriteOnly", "Output": 1},
                vector | {"Name": "x", "AccessType": "ReadOnly"},
                {"Name": "n", "Type": "int32", "MemoryType": "Scalar", "FillValue": 200},
            ],
        }
        | kernel,
        "Search": {"Name": "genetic_algorithm"},
    }
    (folder / "t1.json").write_text(json.dumps(t1))
    return folder / "t1.json"


def test_a_t1_file_is_tuned_and_what_is_left_out_is_named(tmp_path):
    with pytest.warns(UserWarning, match="Search"):
        result = tune(t1_file(tmp_path))
    assert result.trials[0].config == {"block_size_x": 64}
    assert statuses(result, "block_size_x") == {32: "ok", 64: "ok", 96: "wrong"}


def test_a_t1_file_that_cannot_be_honoured_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"KernelSpecification\.Language"):
        hone.Kernel(t1_file(tmp_path, Language="OpenCL"))
