"""The channel mix's projections on inputs that are hard to round, by each of their algorithms."""

import itertools

import numpy as np
import pytest

import hone
import rwkv7_reference as reference
from rwkv7_reference import assert_accurate, inputs

ALGORITHMS = ["rows", "union", "stream", "dense"]


@pytest.fixture(params=itertools.product(ALGORITHMS, ["numpy", "cupy"]), ids="-".join)
def down_relu(request):
    """By each algorithm, on each device."""
    algorithm, name = request.param
    library = pytest.importorskip(name, reason="needs CuPy and a GPU")

    def call(pre, value):
        out = hone.rwkv7.cmix_down_relu(library.asarray(pre), library.asarray(value))
        return out.get() if name == "cupy" else out

    with hone.pinned("rwkv7.cmix_down_relu", ALGORITHM=algorithm):
        assert hone.choice("rwkv7.cmix_down_relu", channels=128, device="host").origin == "pinned"
        yield call


def test_no_down_projection_overflows_inside_or_loses_a_nan(down_relu):
    pre, value = inputs(["pre", "value"], batch=1)
    pre[0, 0, 5], pre[0, 1, 7], pre[0, 2, 9] = 256, 60000, np.nan
    value[7] *= 2**-16
    out = down_relu(pre, value)
    for row in (0, 1):
        exact = reference.cmix_down_relu(pre[0, row].astype(float), value.astype(float))
        assert_accurate(out[0, row], exact)
    assert np.isnan(out[0, 2]).all()


def test_activations_may_rise_or_fall_by_many_orders_along_a_row(down_relu):
    random = np.random.default_rng(1)
    sizes = 2.0 ** np.linspace(-6, 12, 8192)
    pre = (random.normal(size=(3, 8192)) * [sizes, sizes[::-1], sizes]).astype(np.float16)
    pre[2, ::3], pre[2, 1::3] = -np.inf, -0.0
    value = (random.normal(size=(8192, 128)) * 2.0**-16).astype(np.float16)
    out = down_relu(pre, value)
    exact = reference.cmix_down_relu(pre.astype(float), value.astype(float))
    for row in range(3):
        assert_accurate(out[row], exact[row])


@pytest.mark.parametrize(
    ("outlier", "meets", "rest", "weights"),
    [(8000, 0, 1, 1), (60000, 0, 1 / 16, 1), (60000, 2**-24, 1 / 8, 1000), (1, 0, 1e-5, 1e4)],
)
def test_an_outlier_that_adds_little_leaves_the_rest_their_bits(
    down_relu, outlier, meets, rest, weights
):
    random = np.random.default_rng(2)
    pre = (random.normal(size=(3, 32)) * rest).astype(np.float16)
    value = (random.normal(size=(32, 128)) * weights).astype(np.float16)
    pre[:, 5], value[5] = outlier, meets
    exact = reference.cmix_down_relu(pre.astype(float), value.astype(float))
    assert_accurate(down_relu(pre, value), exact)


@pytest.mark.parametrize("seed", range(6))
def test_each_row_is_accurate_wherever_its_outlier_is(down_relu, seed):
    random = np.random.default_rng(seed)
    depth, channels = 8 * random.integers(32, 80), 64 * random.integers(1, 11)
    pre = random.normal(size=(3, depth)) * 2.0 ** random.uniform(-9, -1, size=(3, 1))
    value = random.normal(size=(depth, channels)) * 100
    for row, place in enumerate(random.choice(depth, 3, replace=False)):
        pre[:, place], value[place] = 0, 0
        pre[row, place] = 2.0 ** random.uniform(0, 15.9)
    pre, value = pre.astype(np.float16), value.astype(np.float16)
    out = down_relu(pre, value)
    exact = reference.cmix_down_relu(pre.astype(float), value.astype(float))
    for row in range(3):
        assert_accurate(out[row], exact[row])


def rounding_worst(inputs, bits, count):
    """Those inputs whose squares lose most when they are rounded to so many bits."""
    fractions = np.frexp(inputs.astype(float) ** 2)[0] * 2**bits
    return inputs[np.argsort(abs(1 - np.round(fractions) / fractions))[-count:]]


@pytest.mark.parametrize("places", [1, 40], ids=["alone", "repeated"])
def test_a_square_that_rounds_badly_may_decide_the_result(down_relu, places):
    random = np.random.default_rng(4)
    pre = (random.normal(size=(4, 40)) / 64).astype(np.float16)
    pre[:, :places] = rounding_worst(np.arange(1, 2, 2**-10, np.float16), 11, 4)[:, None]
    value = random.normal(size=(40, 1024)).astype(np.float16)
    out = down_relu(pre, value)
    exact = reference.cmix_down_relu(pre.astype(float), value.astype(float))
    for row in range(4):
        assert_accurate(out[row], exact[row])


@pytest.mark.parametrize("cause", ["cancelling", "zeros"])
def test_a_result_may_be_small_beside_its_squares(down_relu, cause):
    random = np.random.default_rng(6)
    value = random.normal(size=(64, 256)).astype(np.float16)
    if cause == "cancelling":
        pre = random.normal(1, 0.1, size=(4, 64)).astype(np.float16)
        value[1::2] = -value[::2]
    else:
        pre = np.zeros((4, 64), np.float16)
        pre[:, 0] = 8
        pre[:, 1] = rounding_worst(np.arange(1, 2, 2**-10, np.float16), 11, 1)
        value[0] = 0
    exact = reference.cmix_down_relu(pre.astype(float), value.astype(float))
    assert_accurate(down_relu(pre, value), exact)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_square_that_rounds_badly_in_bfloat16(algorithm):
    torch = pytest.importorskip("torch")
    pre = rounding_worst(np.arange(1, 2, 2**-7), 8, 2)[:, None] * np.ones(40)
    value = np.random.default_rng(5).normal(size=(40, 1024))
    pre, value = (torch.from_numpy(array).bfloat16() for array in (pre, value))
    exact = pre.double() ** 2 @ value.double()
    with hone.pinned("rwkv7.cmix_down_relu", ALGORITHM=algorithm):
        out = hone.rwkv7.cmix_down_relu(pre, value)
    assert (out - exact).norm() <= 2 * (exact.bfloat16() - exact).norm()


def test_an_infinite_square_stays_infinite(down_relu):
    pre, value = np.ones((2, 40), np.float16), np.full((40, 64), -1, np.float16)
    pre[0, 3] = np.inf
    assert down_relu(pre, value).tolist() == [[-np.inf] * 64, [-40] * 64]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_cmix_survives_an_outlier_beyond_fp16(algorithm):
    x, state, x_k, key, value = arrays = inputs(["x", "shift_state", "x_k", "key", "value"], 1)
    x[..., 0], state[..., 0], x_k[0] = 60000, 60000, 0
    key[:, 0] = 0
    key[5, 0], value[5] = 60000, 0
    exact = reference.cmix(*(array.astype(float) for array in arrays))
    with hone.pinned("rwkv7.cmix", ALGORITHM=algorithm):
        assert_accurate(hone.rwkv7.cmix(*arrays), exact, 4)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_bfloat16_survives_an_outlier_of_its_own_range(algorithm):
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(3)
    pre, value = random.normal(size=(3, 256)) * 1e-3, random.normal(size=(256, 128))
    pre[:, 5], value[5] = 1e18, 0
    pre, value = (torch.from_numpy(array).bfloat16() for array in (pre, value))
    exact = pre.double().relu() ** 2 @ value.double()
    with hone.pinned("rwkv7.cmix_down_relu", ALGORITHM=algorithm):
        out = hone.rwkv7.cmix_down_relu(pre, value)
    assert (out - exact).norm() <= 2 * (exact.bfloat16() - exact).norm()


@pytest.mark.parametrize("algorithm", ["stream", "dense"])
@pytest.mark.parametrize("cause", ["cancelling", "beyond-fp16"])
def test_the_mix_reaches_the_keys_unrounded(algorithm, cause):
    x, state, x_k, key, _ = arrays = inputs(["x", "shift_state", "x_k", "key", "value"], 1)
    if cause == "cancelling":
        x[...], state[...] = 1 + x / 64, 1 + state / 64
        key[:, 1::2] = -key[:, ::2]
        key *= 64
    else:
        x[..., 0], state[..., 0], x_k[0] = -60000, 60000, 2
        key[:, 0] = 2**-16
    exact = reference.cmix(*(array.astype(float) for array in arrays))
    with hone.pinned("rwkv7.cmix", UP_ALGORITHM=algorithm):
        assert_accurate(hone.rwkv7.cmix(*arrays), exact, 4)
