"""fp64 against NumPy, which is LAPACK."""

import numpy as np
import pytest
import torch

import hone

on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@on_each_device
@pytest.mark.parametrize("shape", [(2, 4, 3), (600, 5), (2, 37, 34), (3, 300)])
def test_the_factors_are_lapacks(shape, device):
    a = normal(*shape)
    exact_h, exact_tau = np.linalg.qr(a, "raw")
    exact_q, exact_r = np.linalg.qr(a)
    tensor = torch.tensor(a, device=device)
    h, tau = hone.geqrf(tensor)
    found = [h.mT, tau, hone.orgqr(h, tau), *hone.qr(tensor), hone.qr(tensor, "r").R]
    expected = [exact_h, exact_tau, exact_q, exact_q, exact_r, exact_r]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == torch.float64
        np.testing.assert_allclose(ours.cpu(), theirs, atol=5e-14, rtol=0)


def test_a_column_with_nothing_below_its_pivot_is_not_reflected():
    a = np.triu(normal(600, 5))
    a[599, 4] = 1e-200
    h, tau = hone.geqrf(a)
    np.testing.assert_array_equal(tau, [0, 0, 0, 0, 2])
    np.testing.assert_array_equal(h[:4], a[:4])


def test_nan_and_infinity_spoil_only_their_own_matrices():
    a = normal(3, 600, 5)
    a[0, 500, 2], a[2, 0, 0] = np.nan, np.inf
    q, r = hone.qr(a)
    np.testing.assert_allclose(q[1] @ r[1], a[1], atol=1e-14, rtol=0)
    assert np.isfinite(r).all(axis=(1, 2)).tolist() == [False, True, False]


def test_derivatives_match_finite_differences():
    for shape in ((4, 3), (3, 4)):
        a = torch.tensor(normal(*shape), requires_grad=True)
        assert torch.autograd.gradcheck(hone.qr, a, check_forward_ad=True)


def test_tau_must_have_the_type_of_the_reflectors():
    h, tau = hone.geqrf(normal(4, 3))
    with pytest.raises(TypeError, match=r"tau must be float64.*but is float32"):
        hone.orgqr(h, tau.astype(np.float32))
