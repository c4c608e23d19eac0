import inspect

import numpy as np
import pytest

import hone
import rwkv7_reference as reference
from rwkv7_reference import assert_accurate, inputs


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


@pytest.mark.parametrize("name", sorted({*hone.rwkv7.__all__} - {"Model", "State", "sample"}))
def test_against_the_formula(name):
    formula = getattr(reference, name)
    names = list(inspect.signature(formula).parameters)
    arrays = inputs(names)
    wide = [array.astype(np.float64) for array in arrays]
    results = getattr(hone.rwkv7, name)(**dict(zip(names, arrays, strict=True)))
    for actual, exact in zip(listed(results), listed(formula(*wide)), strict=True):
        assert actual.dtype == np.float16
        assert_accurate(actual, exact, 4 if name in ("cmix", "wkv", "chunked_wkv") else 2)
    if name == "chunked_wkv":
        assert_accurate(arrays.pop(), wide.pop(), 4)
    for array, exact in zip(arrays, wide, strict=True):
        np.testing.assert_allclose(array, exact, rtol=0, atol=1e-5)


@pytest.mark.parametrize("config", [{"ROWS": 1, "LOADERS": 128}, {"ROWS": 4, "LOADERS": 0}])
def test_tokens_at_once_and_one_by_one_give_the_same_bits(config):
    *rows, state = inputs(["r", "d", "k", "v", "neg_u", "u_a", "state"], tokens=19)
    stepped = state.copy()
    with hone.pinned("rwkv7.wkv", **config):
        whole = hone.rwkv7.wkv(*rows, state)
    steps = [hone.rwkv7.wkv(*(x[:, t : t + 1] for x in rows), stepped) for t in range(19)]
    np.testing.assert_array_equal(np.concatenate(steps, axis=1), whole)
    np.testing.assert_array_equal(stepped, state)


def test_a_state_with_gaps_is_still_advanced():
    k, k_k, a0, a12, k_a, x = inputs(["k", "k_k", "a0", "a12", "k_a", "x"])
    states = np.zeros((2, 3, 128), np.float16)
    hone.rwkv7.tmix_kk_a_gate(k, k_k, a0, a12, k_a, x=x, shift_state=states[:, 1])
    np.testing.assert_array_equal(states[:, 1], x[:, -1])
    assert not states[:, ::2].any()


def test_nan_stays_nan_and_an_odd_length_keeps_its_tail():
    x = np.array([np.nan, -np.inf, -3, 0, 2, 300, 5, 1, 7], np.float16)
    np.testing.assert_array_equal(
        hone.rwkv7.relu_square(x), [np.nan, 0, 0, 0, 4, np.inf, 25, 1, 49]
    )


def test_errors():
    x, state, x_k = inputs(["x", "shift_state", "x_k"])

    def refuses(kind, message, *arguments):
        with pytest.raises(kind, match=message):
            hone.rwkv7.cmix_mix(*arguments)

    refuses(TypeError, "x must be float16 or bfloat16, but is float32", x.astype("f"), state, x_k)
    refuses(TypeError, "x_k must be float16, but is float32", x, state, x_k.astype("f"))
    refuses(ValueError, r"\[batch, tokens, channels\]", x[0], state, x_k)
    refuses(ValueError, r"shift_state must have the shape \(2, 128\)", x, state[:1], x_k)
    refuses(ValueError, "x_k must have 128 elements", x, state, x_k[1:])
    refuses(ValueError, "read-only", x, np.broadcast_to(state[0], state.shape), x_k)
    shared = np.lib.stride_tricks.as_strided(state, strides=(2, 2))
    refuses(ValueError, "share memory", x, shared, x_k)
    refuses(ValueError, "must not overlap x", x, x.reshape(6, 128)[:2], x_k)
    with pytest.raises(ValueError, match="multiple of 64"):
        hone.rwkv7.tmix_kk_a_gate(*inputs(["k", "k_k", "a0", "a12", "k_a"], channels=96))


def test_jax_gets_bfloat16_and_a_new_state():
    jnp = pytest.importorskip("jax.numpy")
    x, state, x_k = (jnp.asarray(a, jnp.bfloat16) for a in inputs(["x", "shift_state", "x_k"]))
    assert (hone.rwkv7.add_vec(x, x_k) == x + x_k).all()
    assert (hone.rwkv7.cmix_mix(x, state, x_k)[1] == x[:, -1]).all()
