"""NumPy, JAX, CuPy and bare DLPack arrays."""

import re
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hone
from trimul_reference import assert_right, converted, inputs


@pytest.mark.parametrize("direction", ["outgoing", "incoming"])
@pytest.mark.parametrize("leading", [(), (2,), (2, 1, 2)])
def test_numpy(direction, leading):
    data = inputs(leading=leading)
    y = hone.trimul(*data, direction=direction)
    assert type(y) is np.ndarray
    assert y.flags.writeable
    assert_right(y, *data, direction)


@pytest.mark.parametrize("dtype", [None, "bool", "int64", "uint8", "float16", "float64", ">f4"])
def test_every_kind_of_mask(dtype):
    x, mask, weights = inputs()
    mask = None if dtype is None else mask.astype(dtype)
    assert_right(hone.trimul(x, mask, weights), x, mask, weights)


def misaligned(array, offset):
    moved = (
        np.empty(array.nbytes + offset, np.uint8)[offset:].view(array.dtype).reshape(array.shape)
    )
    moved[...] = array
    return moved


@pytest.mark.parametrize(
    "rearrange",
    [
        np.asfortranarray,
        lambda a: np.repeat(a, 2, -1)[..., ::2],
        lambda a: a[::-1],
        lambda a: np.broadcast_to(a[:1], a.shape),
        lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
        lambda a: misaligned(a, 4),
        lambda a: misaligned(a, 1),
    ],
    ids=["fortran", "strided", "reversed", "broadcast", "read-only", "off by 4", "off by 1"],
)
def test_any_layout(rearrange):
    data = converted(rearrange, *inputs())
    assert_right(hone.trimul(*data), *data)


def test_a_contiguous_input_is_not_copied():
    x, _, weights = inputs(n=40)
    hone.trimul(x, None, weights)
    tracemalloc.start()
    hone.trimul(x, None, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes <= peak < 1.5 * x.nbytes


@pytest.mark.parametrize(("n", "leading"), [(0, (2,)), (5, (0,))])
def test_empty(n, leading):
    data = inputs(n, leading)
    assert hone.trimul(*data).shape == data[0].shape


def test_weights_changed_in_place_take_effect_and_results_are_not_reused():
    x, mask, weights = inputs()
    first = hone.trimul(x, mask, weights)
    kept = first.copy()
    weights["left_proj.weight"][0] *= -1
    assert_right(hone.trimul(x, mask, weights), x, mask, weights)
    np.testing.assert_array_equal(first, kept)


def test_a_large_call_on_the_cpu_warns_before_it_starts():
    x, _, weights = inputs(n=300, leading=(), hidden=128)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(RuntimeWarning, match="Move the arrays to a GPU"):
            hone.trimul(x, None, weights)


def assert_named_factors(convert):
    a = convert(np.array([[3, 0], [4, 5], [0, 0]], np.float32))
    factors, compact = hone.qr(a), hone.geqrf(a)
    assert (factors._fields, compact._fields) == (("Q", "R"), ("a", "tau"))
    assert {type(each) for each in (*factors, *compact)} == {type(a)}
    np.testing.assert_allclose(factors.R.tolist(), [[-5, -4], [0, 3]], atol=1e-5)
    np.testing.assert_allclose(compact.tau.tolist(), [1.6, 0], atol=1e-5)


def test_qr_results_have_names():
    assert_named_factors(np.asarray)


def test_many_threads():
    cases = [inputs(n=3 + seed % 3, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        for data, y in zip(cases, pool.map(lambda data: hone.trimul(*data), cases), strict=True):
            assert_right(y, *data)


def test_errors_name_the_argument():
    x, mask, w = inputs()

    def refuses(kind, message, *arguments, **keywords):
        with pytest.raises(kind, match=re.escape(message)):
            hone.trimul(*arguments, **keywords)

    refuses(TypeError, "x must be an array that supports DLPack, but is list", [1.0], mask, w)
    refuses(
        TypeError,
        "x must be float32 or bfloat16 or float16, but is float64",
        x.astype(float),
        mask,
        w,
    )
    refuses(TypeError, "mask must be bool, integer or floating", x, mask * 1j, w)
    refuses(TypeError, "weights must be a dict", x, mask, list(w.values()))
    refuses(TypeError, "['to_out.weight'] must be an array", x, mask, w | {"to_out.weight": None})
    refuses(ValueError, "has (2, 6, 7, 16). That is [..., n, n, dim]", x[:, 1:], mask, w)
    refuses(ValueError, "mask must have the shape (2, 7, 7), but has (7, 7)", x, mask[0], w)
    refuses(ValueError, "It has ['to_out.scale']", x, mask, w | {"to_out.scale": x})
    refuses(ValueError, "It lacks ['to_out.weight']", x, mask, dict(list(w.items())[1:]))
    transposed = w | {"to_out.weight": w["to_out.weight"].T}
    refuses(ValueError, "(16, 8), but has (8, 16). That is [dim, hidden]", x, mask, transposed)
    refuses(ValueError, "dim must be a multiple of 8 from 8 to 1024, but is 12", *inputs(dim=12))
    refuses(ValueError, "outgoing or incoming, but is 'up'", x, mask, w, direction="up")
    refuses(ValueError, "accuracy must be fast", x, mask, w, accuracy="exact")


class Bare:
    """An array of no library at all."""

    def __init__(self, array, place=(1, 0)):
        self.array, self.shape, self.place = array, array.shape, place

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options | {"stream": None})

    def __dlpack_device__(self):
        return self.place


def test_bare_dlpack():
    x, mask, weights = inputs()
    y = hone.trimul(*converted(Bare, x, mask.astype(np.float32), weights))
    assert_right(np.from_dlpack(y), x, mask, weights)


def test_gpu_data_never_goes_to_the_host_device():
    x, mask, weights = inputs()
    with pytest.raises(ValueError, match="mask must be on host, as x is, but is on cuda:0"):
        hone.trimul(x, Bare(mask, (2, 0)), weights)
    with pytest.raises((RuntimeError, ValueError), match=r"NVIDIA driver|no cuda:999"):
        hone.trimul(*converted(lambda a: Bare(a, (2, 999)), x, mask, weights))


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_jax(platform):
    import jax

    device = jax.devices(platform)[0]
    data = inputs()
    arrays = converted(lambda a: jax.device_put(a, device), *data)
    y = hone.trimul(*arrays)
    assert isinstance(y, jax.Array)
    assert y.devices() == {device}
    assert_right(np.asarray(y + 0), *data)
    assert_named_factors(lambda a: jax.device_put(a, device))


@pytest.mark.gpu
def test_cupy_on_a_side_stream():
    import cupy

    data = inputs(n=33)
    with cupy.cuda.Stream(non_blocking=True):
        x, mask, weights = converted(cupy.asarray, *data)
        for layout in (x, cupy.asfortranarray(x)):
            y = hone.trimul(layout, mask, weights)
            assert type(y) is cupy.ndarray
            assert_right(y.get(), *data)
        assert_named_factors(cupy.asarray)


def test_importing_hone_loads_no_array_library_and_no_cuda():
    probe = (
        "import sys, hone; maps = open('/proc/self/maps').read();"
        "print([m for m in ('torch', 'numpy', 'jax', 'cupy') if m in sys.modules],"
        "[name for name in ('libcuda', 'libnvrtc', 'libcublas', 'libtorch') if name in maps])"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "[] []\n"


def test_packed_weights_are_a_snapshot():
    x, mask, weights = inputs()
    packed = hone.pack_trimul(weights)
    plain = hone.trimul(x, mask, weights, direction="incoming")
    weights["to_out.weight"] *= -1
    assert np.array_equal(hone.trimul(x, mask, packed, direction="incoming"), plain)
    assert np.array_equal(hone.trimul(x, mask, weights, direction="incoming"), -plain)
    with pytest.raises(ValueError, match="packed for dtype='f32', but this call has 'f16'"):
        hone.trimul(x.astype(np.float16), mask, packed)
    with pytest.raises(ValueError, match="packed for accuracy='fast'"):
        hone.trimul(x, mask, packed, accuracy="full")
