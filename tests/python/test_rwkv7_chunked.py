"""The chunked wkv on inputs like a trained model's, whose keys are of length 1 and often repeat."""

import numpy as np
import pytest

import hone
import rwkv7_reference as reference


def like_a_model(tokens, decay, rate, distinct):
    """`decay` and `rate` come before their sigmoids, and there are `distinct` kinds of token."""
    random = np.random.default_rng(0)
    kinds = random.integers(distinct, size=tokens)
    r, d, k, v, a = random.standard_normal((5, 1, distinct, 64))[:, :, kinds]
    u = k / np.linalg.norm(k, axis=-1, keepdims=True)
    rows = [r, d + decay, k, v, -u, u * reference.sigmoid(a + rate)]
    return [each.astype(np.float16) for each in rows], np.zeros((1, 1, 64, 64), np.float32)


@pytest.mark.parametrize("distinct", [1, 3, 1000])
@pytest.mark.parametrize(("decay", "rate"), [(-20, 20), (-20, -20), (-3, 0), (20, 20)])
def test_accuracy(decay, rate, distinct):
    rows, state = like_a_model(300, decay, rate, distinct)
    exact_state = state.astype(np.float64)
    exact = reference.wkv(*(each.astype(np.float64) for each in rows), exact_state)
    reference.assert_accurate(hone.rwkv7.chunked_wkv(*rows, state), exact, 4)
    reference.assert_accurate(state, exact_state, 4)


def test_a_state_beyond_fp16():
    rows, state = like_a_model(40, -3, 0, 1000)
    state[...] = 1e8 * np.random.default_rng(1).standard_normal(state.shape)
    rows[0] *= np.float16(1e-5)
    exact = reference.wkv(*(each.astype(np.float64) for each in rows), state.astype(np.float64))
    reference.assert_accurate(hone.rwkv7.chunked_wkv(*rows, state), exact, 4)


@pytest.mark.parametrize("index", range(6))
def test_a_nan_reaches_all_later_tokens_and_no_earlier_chunk(index):
    rows, state = like_a_model(40, -3, 0, 1000)
    rows[index][0, 20] = np.nan
    is_nan = np.isnan(hone.rwkv7.chunked_wkv(*rows, state)[0]).all(-1)
    assert not is_nan[:16].any()
    assert is_nan[20 : 21 if index == 0 else None].all()
