"""The kinds of argument that a user's kernel may take, and what its steps may do."""

import ml_dtypes
import numpy as np
import pytest
import torch

import hone
from own_kernel import (
    INDEX,
    N,
    X,
    Y,
    array,
    call,
    elementwise,
    on_each_device,
    ones,
    scalar,
    statuses,
    tune,
    write,
)

PARAMS = "struct Params { bool negate; double scale; int2 size; float taps[2]; const float* x; };"
WITH_PARAMS = f"""{PARAMS}
__global__ void apply(float* y, Params p, float2 shift) {{
  const int n = p.size.x;
  {INDEX}
  y[i] = (p.negate ? -1 : 1) * p.scale * p.x[i] + p.taps[1] * p.size.y + shift.y - shift.x;
}}"""


def field(name, value, kind, **more):
    return {"name": name, "type": kind, "value": value, **more}


FIELDS = [
    field("negate", False, "bool"),
    field("scale", 2, "f64"),
    field("size.x", "n", "i32"),
    field("size.y", 3, "i32"),
    field("taps[0]", 0, "f32"),
    field("taps[1]", 0.5, "f32"),
    X,
]


def with_fields(folder, fields):
    shift = [field("x", 0, "f32"), field("y", 0, "f32")]
    structs = [
        {"name": name, "role": "scalar", "fields": each}
        for name, each in [("p", fields), ("shift", shift)]
    ]
    return write(folder, WITH_PARAMS, arguments=[Y, *structs])


@on_each_device
def test_structs_and_vectors_go_by_value(tmp_path, device):
    kernel = hone.Kernel(with_fields(tmp_path, FIELDS))
    x = torch.arange(40.0, device="cpu" if device == "host" else device)
    y = torch.empty_like(x)
    kernel(y, {"x": x})
    assert y.equal(2 * x + 1.5)
    kernel(y, (True, 3.0, 40, 4, 9.0, 0.25, x), shift=(1, 11))
    assert y.equal(-3 * x + 11)
    assert (
        kernel.tune(
            y, {"x": x}, reference=lambda p: p["scale"] * p["x"] + 1.5, progress=False
        ).time_us
        > 0
    )


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ([FIELDS[0], field("scael", 2, "f64"), *FIELDS[2:]], "has no public member"),
        ([FIELDS[0], field("scale", 2, "i64"), *FIELDS[2:]], "is not a scalar of i64"),
        ([*FIELDS[:2], FIELDS[3], FIELDS[2], *FIELDS[4:]], "is not at byte"),
        (FIELDS[:-1], "do not make up all"),
        ([field("a; b", 0, "f32")], "must name a member"),
    ],
)
def test_fields_are_held_against_the_struct(tmp_path, command, fields, complaint):
    path = with_fields(tmp_path, fields)
    with pytest.raises(ValueError, match=complaint):
        tune(path, n=40)
    assert complaint in command(f"compile {path} --arch sm_90", status=2).stderr


def test_a_struct_compiles_for_a_gpu(tmp_path, command):
    assert "apply" in command(f"compile {with_fields(tmp_path, FIELDS)} --arch sm_90").stdout


@on_each_device
@pytest.mark.parametrize(
    ("kind", "c_type", "header"), [("f16", "__half", "fp16"), ("bf16", "__nv_bfloat16", "bf16")]
)
def test_a_scalar_may_be_a_16_bit_float(tmp_path, device, kind, c_type, header):
    source = elementwise(
        "y[i] = x[i] * float(a);", f"#include <cuda_{header}.h>", more=f", {c_type} a"
    )
    kernel = hone.Kernel(write(tmp_path, source, arguments=[Y, X, N, scalar("a", 2, kind)]))
    assert (call(kernel, device, ones(40), ones(40), a=-0.375) == -0.375).all()


@on_each_device
@pytest.mark.parametrize(("kind", "c_type"), [("c64", "float2"), ("c128", "double2")])
def test_both_parts_of_a_complex_array_are_checked(tmp_path, device, kind, c_type):
    body = "y[i].x = -x[i].y; y[i].y = BUG && i == n - 1 ? 0 : x[i].x;"
    arrays = [array("y", "out", kind), array("x", "in", kind), N]
    path = write(
        tmp_path,
        elementwise(body, y=c_type, x=c_type),
        arguments=arrays,
        parameters={"BUG": [0, 1]},
    )
    assert statuses(tune(path, device, n=40), "BUG") == {0: "ok", 1: "wrong"}
    x = (np.arange(40) * (1 + 2j)).astype(np.complex64 if kind == "c64" else np.complex128)
    assert (call(hone.Kernel(path), device, np.empty_like(x), x) == 1j * x).all()
    with pytest.raises(TypeError, match="must be complex"):
        hone.Kernel(path)(ones(80), ones(80))


@on_each_device
def test_a_repeated_call_sees_pytorchs_lazy_conjugates_and_negations(tmp_path, device):
    arrays = [array("y", "out", "c64"), array("x", "in", "c64"), N]
    source = elementwise("y[i] = x[i];", y="float2", x="float2")
    copy = hone.Kernel(write(tmp_path, source, arguments=arrays))
    x = torch.arange(40, device="cpu" if device == "host" else device) * (1 + 2j)
    y = torch.empty_like(x)
    copy(y, x)
    for view in (torch.conj, torch._neg_view):
        copy(y, view(x))
        assert torch.equal(y, view(x))
        copy(view(y), x)
        assert torch.equal(view(y), x)


@on_each_device
@pytest.mark.parametrize(
    ("kind", "dtype"), [("f8e4m3", torch.float8_e4m3fn), ("f8e5m2", torch.float8_e5m2)]
)
def test_8_bit_floats_are_compared_as_numbers(tmp_path, device, kind, dtype):
    # One step more is within the tolerance, and three are not.
    body = "y[i] = (x[i] ^ 0x80) + ((x[i] & 0x7F) < 0x70 ? STEPS : 0);"
    source = elementwise(body, y="unsigned char", x="unsigned char")
    arrays = [array("y", "out", kind), array("x", "in", kind), N]
    kernel = hone.Kernel(write(tmp_path, source, arguments=arrays, parameters={"STEPS": [0, 1, 3]}))
    x = torch.linspace(-9, 9, 64, device="cpu" if device == "host" else device).to(dtype)
    result = kernel.tune(torch.empty_like(x), x, reference=lambda x: -x.float(), progress=False)
    assert statuses(result, "STEPS") == {0: "ok", 1: "ok", 3: "wrong"}
    assert statuses(tune(kernel, device, n=70), "STEPS") == {0: "ok", 1: "ok", 3: "wrong"}


@on_each_device
def test_a_kernel_may_use_the_toolkits_8_bit_floats(tmp_path, device):
    source = elementwise("y[i] = float(x[i]);", "#include <cuda_fp8.h>", x="__nv_fp8_e4m3")
    kernel = hone.Kernel(write(tmp_path, source, arguments=[Y, array("x", "in", "f8e4m3"), N]))
    codes = np.arange(127, dtype=np.uint8)
    expected = torch.from_numpy(codes).view(torch.float8_e4m3fn).float()
    assert call(kernel, device, ones(127), codes).tolist() == expected.tolist()
    typed = codes.view(ml_dtypes.float8_e4m3fn)
    assert call(kernel, "host", ones(127), typed).tolist() == expected.tolist()


SUM = """__global__ void sum(float* out, const float* x, int n) {
  static_assert(THREADS > 0);
  if (threadIdx.x >= THREADS) __trap();
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < n; i += gridDim.x * THREADS)
    atomicAdd(&out[blockIdx.x], SCALE * x[i]);
}"""


@on_each_device
def test_steps_have_their_own_constants_and_can_clear_an_array(tmp_path, device):
    steps = [
        {"clear": "parts"},
        {"clear": "y"},
        {
            "kernel": "sum",
            "grid": "BLOCKS",
            "constants": {"SCALE": 1},
            "arguments": ["parts", "x", "n"],
        },
        {
            "kernel": "sum",
            "grid": 1,
            "constants": {"THREADS": 2, "SCALE": 3},
            "arguments": ["y", "parts", "BLOCKS"],
        },
    ]
    kernel = hone.Kernel(
        {
            "code": SUM,
            "shape": ["n"],
            "parameters": {"THREADS": [32, 64], "BLOCKS": [3, 5]},
            "block": "THREADS",
            "arguments": [array("y", "out", size=1), X, N],
            "scratch": [{"name": "parts", "type": "f32", "size": "BLOCKS"}],
            "steps": steps,
        }
    )
    assert {trial.status for trial in tune(kernel, device, n=300).trials} == {"ok"}
    assert call(kernel, device, ones(1), ones(300))[0] == 900


@pytest.mark.parametrize("count", [5, 8])
def test_clear_writes_just_its_array(tmp_path, count):
    source = "__global__ void apply(unsigned char* y) { y[0] += 7; }"
    kernel = hone.Kernel(
        {
            "code": source,
            "grid": 1,
            "block": 1,
            "arguments": [array("y", "out", "u8", count)],
            "steps": [{"clear": "y"}, "apply"],
        }
    )
    y = np.full(16, 9, np.uint8)
    kernel(y)
    assert y.tolist() == [7] + [0] * (count - 1) + [9] * (16 - count)


def test_a_tensor_map_may_be_another_view_of_its_array(tmp_path):
    source = """#include <hone/kernels.cuh>
__global__ void apply(float* y, const __grid_constant__ hone::TensorMap x) {
  __shared__ alignas(128) float tile[2][4];
  __shared__ hone::Mbarrier full;
  full.init(1);
  hone::fence_shared_for_async();
  full.arrive_expecting(sizeof tile);
  hone::tensor_load(tile, x, 0, 1, full);
  full.wait(0);
  for (int i = 0; i < 8; ++i) y[i] = tile[i / 4][i % 4];
}"""

    def kernel(strides):
        view = {"array": "x", "size": [3, 4], "strides": strides, "box": [2, 4]}
        step = {"kernel": "apply", "arguments": ["y", {"tensor_map": view}]}
        arrays = [array("y", "out", size=8), array("x", "in", size=24)]
        return hone.Kernel(
            {"code": source, "grid": 1, "block": 1, "arguments": arrays, "steps": [step]}
        )

    x = np.arange(24, dtype=np.float32)
    assert call(kernel([8, 1]), "host", ones(8), x).tolist() == [8, 9, 10, 11, 16, 17, 18, 19]
    with pytest.raises(ValueError, match="reaches past the 24 elements of x"):
        kernel([12, 1])(ones(8), x)


def null(name):
    return {"name": name, "role": "null"}


WITH_OPTIONAL_ARRAYS = elementwise(
    "y[i] = x[i] * (scale ? scale[i] : 2) + (p.bias ? p.bias[i] : p.shift) + p.more;",
    before="struct Epilogue { float shift; const float* __restrict__ bias; int more; };",
    more=", const float* scale, Epilogue p",
)
EPILOGUE = {
    "name": "p",
    "role": "scalar",
    "fields": [field("shift", 3, "f32"), null("bias"), field("more", 10, "i32")],
}


@on_each_device
@pytest.mark.parametrize(
    "keys",
    [
        {"arguments": [Y, X, N, null("scale"), EPILOGUE]},
        {
            "arguments": [Y, X, N, EPILOGUE],
            "kernel": None,
            "steps": [{"kernel": "apply", "arguments": ["y", "x", "n", None, "p"]}],
        },
    ],
    ids=["argument", "step"],
)
def test_a_pointer_may_be_null(tmp_path, device, keys):
    path = write(tmp_path, WITH_OPTIONAL_ARRAYS, **keys)
    assert [trial.status for trial in tune(path, device, n=40).trials] == ["ok"]
    kernel = hone.Kernel(path)
    assert call(kernel, device, ones(40), ones(40)).tolist() == [15] * 40
    assert call(kernel, device, ones(40), ones(40), p=(5, 20)).tolist() == [27] * 40


def test_only_a_pointer_may_be_null(tmp_path):
    source = elementwise("y[i] = x[i] + shift;", more=", unsigned long long shift")
    kernel = hone.Kernel(write(tmp_path, source, arguments=[Y, X, N, null("shift")]))
    with pytest.raises(ValueError, match=r"argument 4 \(shift\) is a pointer, but parameter 4"):
        kernel(ones(4), ones(4))


def test_alike_steps_share_a_compile_and_a_step_may_be_left_out(tmp_path, command):
    steps = [
        {"kernel": "apply", "grid": "n", "when": f"n > {i}", "arguments": ["y", "x", f"n - {i}"]}
        for i in range(5)
    ]
    manifest = {"code": elementwise("y[i] += x[i];"), "shape": ["n"], "block": 1, "steps": steps}
    kernel = hone.Kernel(manifest | {"arguments": [array("y", "inout"), array("x", "in")]})
    kernel(y := ones(3), ones(3))
    assert y.tolist() == [4, 3, 2]
    said = command(f"compile {kernel.path} --arch sm_90a --shape n=9", HONE_LOG="1").stderr
    assert said.count("compiled apply") == 1
