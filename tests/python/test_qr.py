import numpy as np
import pytest

import hone


def matrices(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_like_numpy(q, r, a, mode="reduced"):
    exact_q, exact_r = np.linalg.qr(np.asarray(a, np.float64), mode)
    np.testing.assert_allclose(q, exact_q, atol=2e-5)
    np.testing.assert_allclose(r, exact_r, atol=5e-5)


@pytest.mark.parametrize("shape", [(9, 5), (2, 3, 4, 7), (0, 4, 4), (2, 0, 3), (3, 0)])
def test_modes(shape):
    a = matrices(*shape)
    for mode in ("reduced", "complete"):
        assert_like_numpy(*hone.qr(a, mode), a, mode)
    nothing, r = hone.qr(a, "r")
    assert nothing.size == 0
    np.testing.assert_array_equal(r, hone.qr(a)[1])
    h, tau = hone.geqrf(a)
    assert_like_numpy(hone.orgqr(h, tau), np.triu(h[..., : min(shape[-2:]), :]), a)


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[:, 1:8, 2:7],
        lambda a: a[::2].swapaxes(1, 2)[:, :9, :4],
        lambda a: a[::-1, ::2, ::3],
        lambda a: a.transpose(1, 0, 2),
    ],
    ids=["gaps", "column-major", "no unit stride", "interleaved"],
)
def test_any_layout_and_in_place(view):
    whole = matrices(4, 10, 12)
    before = whole.copy()
    h, tau = hone.geqrf(view(whole))
    assert_like_numpy(hone.orgqr(h, tau), np.triu(h[:, : tau.shape[1]]), view(whole))
    np.testing.assert_array_equal(whole, before)

    hone.geqrf(view(whole), in_place=True)
    view(before)[...] = h
    np.testing.assert_array_equal(whole, before)


def test_nan_and_infinity_spoil_only_their_own_matrices():
    a = matrices(3, 6, 6)
    a[0, 2, 2], a[2, 0, 0] = np.nan, np.inf
    q, r = hone.qr(a)
    assert_like_numpy(q[1], r[1], a[1])
    assert np.isfinite(r).all(axis=(1, 2)).tolist() == [False, True, False]


def test_reflectors_follow_lapacks_conventions_at_the_ends_of_the_range():
    least = 2.0**-149
    columns = [(-2, 0), (0, 0), (3e38, 1e-10), (0, least), (3 * least, 4 * least), (-6e37, 8e37)]
    h, tau = hone.geqrf(np.array(columns, np.float32)[..., None])
    expected = [(-2, 0), (0, 0), (-3e38, 0), (-least, 1), (-5 * least, 0.5), (1e38, -0.5)]
    np.testing.assert_allclose(h[..., 0], expected, rtol=3e-7)
    np.testing.assert_allclose(tau[:, 0], [0, 0, 2, 1, 1.6, 1.6], rtol=3e-7)


def test_a_tiny_matrix_has_the_same_bits_beside_any_other():
    a = matrices(4, 6, 6)
    alone = hone.qr(a)
    a[0], a[2], a[3, 3:] = 1, np.nan, 1e-30
    for beside, expected in zip(hone.qr(a), alone, strict=True):
        np.testing.assert_array_equal(beside[1], expected[1])


def test_errors():
    a = matrices(2, 4, 3)
    with pytest.raises(TypeError, match="a must be float32 or float64, but is float16"):
        hone.qr(a.astype(np.float16))
    with pytest.raises(ValueError, match=r"\[\.\.\., m, n\], but has \(3,\)"):
        hone.geqrf(a[0, 0])
    with pytest.raises(ValueError, match="mode must be"):
        hone.qr(a, "raw")
    with pytest.raises(ValueError, match=r"tau must have the shape \(2, 3\), but has \(2, 4\)"):
        hone.orgqr(a, matrices(2, 4))
    with pytest.raises(ValueError, match="read-only"):
        hone.geqrf(np.broadcast_to(a[0], a.shape), in_place=True)
