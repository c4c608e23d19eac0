"""A user's source behaves as it does under a compiler."""

import shutil

import pytest

import hone
from own_kernel import N, X, Y, array, call, elementwise, ones, write

TEXT = """#define TEXT_(x) #x
#define TEXT(x) TEXT_(x)
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
"""
WAYS_IN = {
    "macro": ('#define HEADER "site/gain_1.h"\n#include HEADER', {}),
    "pasted": (
        TEXT + "#include TEXT(site/JOIN(gain_, WHICH).h)",
        {"parameters": {"WHICH": [1, 2]}},
    ),
    "optional": ('#if __has_include("site/gain_1.h")\n#include "site/gain_1.h"\n#endif', {}),
    "angles": ("#define HEADER <gain_1.h>\n#include HEADER", {"includes": ["site"]}),
    "link": ('#include "link/../site/gain_1.h"\n#include "link/gain_1.h"', {}),
    "absolute": ('#include "FOLDER/site/gain_1.h"', {}),
}


def set_gain(folder, gain):
    (folder / "site/inner").mkdir(parents=True, exist_ok=True)
    (folder / "site/gain_1.h").write_text('#pragma once\n#include "inner/../../value.h"\n')
    (folder / "value.h").write_text(f"constexpr float kGain = {gain};")


@pytest.mark.parametrize("way", WAYS_IN)
def test_every_header_is_found_and_an_edit_of_it_is_noticed(tmp_path, command, way):
    folder = tmp_path / "project"
    before, keys = WAYS_IN[way]
    path = write(
        folder, elementwise("y[i] = kGain;", before.replace("FOLDER", str(folder))), **keys
    )
    (folder / "link").symlink_to("site")
    for gain, bits in [(3, "1077936128"), (5, "1084227584")]:
        set_gain(folder, gain)
        kernel = hone.Kernel(path)
        assert bits in command(f"compile {path} --arch sm_80 --emit ptx").stdout
        set_gain(folder, 9)  # A Kernel has its sources as they were when it was made.
        assert call(kernel, "host", ones(1), ones(1))[0] == gain


def test_a_header_that_appears_later_is_noticed(tmp_path):
    before = '#if __has_include("more.h")\n#define GAIN 2\n#else\n#define GAIN 1\n#endif'
    path = write(tmp_path, elementwise("y[i] = GAIN;", before))
    assert call(hone.Kernel(path), "host", ones(1), ones(1))[0] == 1
    (tmp_path / "more.h").touch()
    assert call(hone.Kernel(path), "host", ones(1), ones(1))[0] == 2


def test_nothing_is_taken_from_the_working_directory(tmp_path, command):
    (tmp_path / "stray.h").touch()
    path = write(tmp_path / "project", elementwise("y[i] = 1;", '#define H "stray.h"\n#include H'))
    assert "stray.h" in command(f"compile {path} --arch sm_80", status=1).stderr


def test_a_move_compiles_nothing_even_with_a_library_that_stays(tmp_path, command):
    set_gain(tmp_path / "library", 3)
    source = elementwise("y[i] = kGain;", "#include <gain_1.h>")
    path = write(tmp_path / "a", source, includes=[str(tmp_path / "library/site")])
    assert "compiled" in command(f"compile {path} --arch sm_80", HONE_LOG="1").stderr
    moved = shutil.move(path.parent, tmp_path / "deeper/b") / path.name
    assert "compiled" not in command(f"compile {moved} --arch sm_80", HONE_LOG="1").stderr


STANDARD = "#include <cstdint>\n#include <cmath>\n#include <assert.h>\n#include <cfloat>\n"
TOOLKIT = {
    "groups": ("cooperative_groups.h", "cooperative_groups::this_thread_block().thread_rank()"),
    "cub": (
        "cub/cub.cuh",
        "cub::WarpReduce<float>(*(cub::WarpReduce<float>::TempStorage*)y).Sum(1.f)",
    ),
    "libcu++": ("cuda/std/limits", "cuda::std::numeric_limits<float>::min()"),
    "standard": ("limits", "std::numeric_limits<float>::min()"),
    "curand": ("curand_kernel.h", "curand_uniform((curandState*)y)"),
}


@pytest.mark.parametrize("library", TOOLKIT)
@pytest.mark.parametrize("order", [1, -1])
def test_the_toolkits_headers_compile_beside_the_standard_ones(tmp_path, command, library, order):
    header, use = TOOLKIT[library]
    before = "".join([STANDARD, f"#include <{header}>\n"][::order])
    body = f"""constexpr float kLowest = -INFINITY;
    assert(int64_t{{n}} < INT64_MAX);
    y[i] = std::isfinite(x[i]) ? std::erf({use} * M_SQRT1_2) : kLowest;
    y[i] += INT8_MAX * T * BLOCK_THREADS;"""
    # The libraries' own templates have parameters of these names.
    path = write(tmp_path, elementwise(body, before), parameters={"T": [1], "BLOCK_THREADS": [32]})
    command(f"compile {path} --arch sm_90a")


def test_a_template_parameter_may_have_a_tuned_ones_name(tmp_path, command):
    source = """template <int GAIN = 1, class T = float>
    struct Of { static constexpr T kValue = GAIN; };
    #if GAIN == 6
    constexpr int kOutside = GAIN;
    #endif
    template <const int GAIN> __global__ void apply(float* y, const float* x, int n) {
      y[0] = 100 * GAIN + 10 * Of<GAIN / 2>::kValue + kOutside;
    }
    static_assert(__LINE__ == 9 && GAIN == 6);"""
    path = write(tmp_path, source, kernel="apply<GAIN>", parameters={"GAIN": [6]}, block=1)
    assert call(hone.Kernel(path), "host", ones(1), ones(1))[0] == 636
    command(f"compile {path} --arch sm_80")


@pytest.mark.parametrize("arch", ["sm_80", "host"])
@pytest.mark.parametrize(
    "before", ["#define TILE 64", "#undef TILE\n#define TILE 8", "constexpr int TILE = 64;"]
)
def test_a_parameter_that_the_source_redefines_is_named(tmp_path, command, arch, before):
    source = elementwise("y[i] = TILE;", f"#ifndef tuned\n{before}\n#endif")
    path = write(tmp_path, source, parameters={"TILE": [64, 8]})
    assert "the source redefines TILE" in command(f"compile {path} --arch {arch}", status=2).stderr
    write(tmp_path, source, parameters={"TILE": [64, 8]}, constants={"tuned": 1})
    assert command(f"compile {path} --arch {arch}").stderr == ""


def test_a_parameter_that_nothing_uses_is_named(tmp_path, command):
    parameters = {"TIEL": [1, 2], "BLOCK": [32], "HALF": [2]}
    source = elementwise("y[i] = WHOLE;  // TIEL")
    path = write(
        tmp_path, source, parameters=parameters, block="BLOCK", constants={"WHOLE": "2 * HALF"}
    )
    (said,) = command(f"compile {path} --arch sm_80").stderr.splitlines()
    assert "parameters.TIEL: nothing uses it" in said
    with pytest.warns(UserWarning, match="TIEL"):
        hone.Kernel(path)


@pytest.mark.parametrize(
    ("pointee", "right", "wrong"),
    [
        ("__half", "f16", "bf16"),
        ("__nv_bfloat162", "bf16", "f16"),
        ("float4", "f32", "f16"),
        ("int2", "i32", "f32"),
        ("bool", "bool", "f32"),
    ],
)
def test_pointers_are_held_against_the_types(tmp_path, command, pointee, right, wrong):
    source = elementwise("y[i] = 1;", "#include <cuda_bf16.h>\n#include <cuda_fp16.h>", x=pointee)
    command(
        f"compile {write(tmp_path, source, arguments=[Y, array('x', 'in', right), N])} --arch sm_80"
    )
    path = write(tmp_path, source, arguments=[Y, array("x", "in", wrong), N])
    assert f"(x) is an array of {wrong}" in command(f"compile {path} --arch sm_80", status=2).stderr


HUNGRY = """float held[100], sum = 0;
  _Pragma("unroll") for (int j = 0; j < 100; ++j) held[j] = x[j];
  for (int round = 0; round < n; ++round) {
    _Pragma("unroll") for (int j = 0; j < 100; ++j) held[j] = held[j] * held[99 - j] + x[round];
  }
  _Pragma("unroll") for (int j = 0; j < 100; ++j) sum += held[j] * i;
  y[i] = sum;"""


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (elementwise("y[i] = 1;").replace("void", "void __launch_bounds__(256)"), "allow 256"),
        (elementwise(HUNGRY), "registers each"),
    ],
    ids=["launch bounds", "registers"],
)
def test_compile_refuses_a_block_that_the_kernel_cannot_have(tmp_path, command, source, said):
    path = write(
        tmp_path, source, parameters={"BLOCK": [256, 1024]}, block="BLOCK", arguments=[Y, X, N]
    )
    command(f"compile {path} --arch sm_90a")
    # This time the binary comes from the cache.
    assert said in command(f"compile {path} --arch sm_90a --config BLOCK=1024", status=1).stderr


def test_template_arguments_may_be_worked_out(tmp_path):
    source = elementwise("y[i] = x[i] * A + B;", before="template <int A, int B>")
    path = write(tmp_path, source, kernel="apply<96 / (T + 1), T % 4>", parameters={"T": [7]})
    assert call(hone.Kernel(path), "host", ones(4), ones(4)).tolist() == [15] * 4


@pytest.mark.parametrize("name", ["apply<1>), (other<1>", "apply<(1>", "apply<1>//", "apply<1/*>"])
def test_a_kernels_name_cannot_change_the_source_around_it(tmp_path, name):
    source = elementwise("y[i] = x[i] * A;", before="template <int A>")
    with pytest.raises(ValueError, match="is not a name for a kernel"):
        hone.Kernel(write(tmp_path, source, kernel=name))


def test_a_source_may_include_as_many_headers_as_pytorch_has(tmp_path):
    count = 8000
    for index in range(count):
        (tmp_path / f"{index}.h").write_text(f"constexpr int value_{index} = {index};\n")
    includes = "".join(f'#include "{index}.h"\n' for index in range(count))
    path = write(tmp_path, elementwise(f"y[i] = x[i] * value_{count - 1};", before=includes))
    assert call(hone.Kernel(path), "host", ones(4), ones(4)).tolist() == [count - 1] * 4
