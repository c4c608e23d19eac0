"""The chunked wkv on inputs like a trained model's, whose keys are of length 1 and often repeat."""

import numpy as np
import pytest

import hone
import rwkv7_reference as reference


def like_a_model(tokens, decay, rate, distinct, dtype=np.float16, heads=1):
    """`decay` and `rate` come before their sigmoids, and there are `distinct` kinds of token."""
    random = np.random.default_rng(0)
    kinds = random.integers(distinct, size=tokens)
    r, d, k, v, a = random.standard_normal((5, 1, distinct, heads, 64))[:, :, kinds]
    u = k / np.linalg.norm(k, axis=-1, keepdims=True)
    rows = [r, d + decay, k, v, -u, u * reference.sigmoid(a + rate)]
    state = np.zeros((1, heads, 64, 64), np.float32)
    return [each.reshape(1, tokens, -1).astype(dtype) for each in rows], state


REGIMES = pytest.mark.parametrize(("decay", "rate"), [(-20, 20), (-20, -20), (-3, 0), (20, 20)])


def exactly(rows, state):
    state = state.astype(np.float64)
    return reference.wkv(*(each.astype(np.float64) for each in rows), state), state


@REGIMES
def test_accuracy(decay, rate):
    rows, state = like_a_model(300, decay, rate, 1000)
    exact, exact_state = exactly(rows, state)
    reference.assert_accurate(hone.rwkv7.chunked_wkv(*rows, state), exact, 4)
    reference.assert_accurate(state, exact_state, 4)


@pytest.mark.parametrize(("decay", "rate"), [(-20, 20), (-20, -20), (-8, 20), (-8, 0), (-3, 0)])
@pytest.mark.parametrize("distinct", [1, 3])
def test_repeated_tokens_lose_less_than_rounding_the_inputs_did(decay, rate, distinct):
    """What such a token adds nearly cancels what it removes, and the same error comes again."""
    unrounded, state = like_a_model(2000, decay, rate, distinct, np.float64, heads=4)
    rows = [each.astype(np.float16) for each in unrounded]
    exact, true = exactly(rows, state), exactly(unrounded, state)
    results = hone.rwkv7.chunked_wkv(*rows, state), state
    for actual, wanted, other in zip(results, exact, true, strict=True):
        assert np.linalg.norm(actual - wanted) < np.linalg.norm(other - wanted)


def test_a_state_beyond_fp16():
    rows, state = like_a_model(40, -3, 0, 1000)
    state[...] = 1e8 * np.random.default_rng(1).standard_normal(state.shape)
    rows[0] *= np.float16(1e-5)
    exact, _ = exactly(rows, state)
    reference.assert_accurate(hone.rwkv7.chunked_wkv(*rows, state), exact, 4)


@pytest.mark.parametrize("index", range(6))
def test_a_nan_reaches_all_later_tokens_and_no_earlier_chunk(index):
    rows, state = like_a_model(40, -3, 0, 1000)
    rows[index][0, 20] = np.nan
    is_nan = np.isnan(hone.rwkv7.chunked_wkv(*rows, state)[0]).all(-1)
    assert not is_nan[:16].any()
    assert is_nan[20 : 21 if index == 0 else None].all()
