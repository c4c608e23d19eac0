"""Matrices of mixed sizes in one call."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import hone

SHAPES = [(4, 3), (3, 4), (4, 3), (2, 4, 3), (0, 3), (4, 3), (2, 4, 3)]


def matrices():
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in SHAPES]


def assert_as_alone(arrays, mode):
    results = hone.qr(arrays, mode)
    assert isinstance(results, list)
    for result, array in zip(results, arrays, strict=True):
        assert isinstance(result, hone.QRResult)
        for together, alone in zip(result, hone.qr(array, mode), strict=True):
            assert (type(together), together.dtype) == (type(alone), alone.dtype)
            assert together.shape == alone.shape
            np.testing.assert_allclose(together.tolist(), alone.tolist(), atol=1e-6)


@pytest.mark.parametrize("mode", ["reduced", "complete", "r"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_gets_its_own_factors(mode, device):
    tensors = [torch.tensor(each, device=device) for each in matrices()]
    assert_as_alone((*tensors, tensors[0].double(), *matrices()), mode)
    assert hone.qr([]) == []


def test_jax_arrays():
    assert_as_alone([jnp.asarray(each) for each in matrices()[:3]], "reduced")


def test_matrices_of_one_size_share_a_call(monkeypatch):
    shapes, run = [], hone._eager.run
    monkeypatch.setattr(
        hone._eager, "run", lambda *given: shapes.append(given[1][0].shape) or run(*given)
    )
    hone.qr(matrices())
    assert shapes == [(3, 4, 3), (3, 4), (2, 2, 4, 3), (0, 3)]


def test_gradients_reach_just_those_that_require_them():
    first, _, second, _, _, constant, _ = map(torch.tensor, matrices())
    leaves = [first.requires_grad_(), second.requires_grad_()]
    *results, last = hone.qr([*leaves, constant])
    assert not last.Q.requires_grad

    def gradients(factors):
        return torch.autograd.grad(sum(q.sum() + r.sum() for q, r in factors), leaves)

    torch.testing.assert_close(gradients(results), gradients(map(torch.linalg.qr, leaves)))


def test_each_matrix_has_a_backward_pass_of_its_own():
    first, second, singular = (torch.eye(4, 3).mul(each).requires_grad_() for each in (1, 2, 0))
    results = hone.qr([first, second, singular])
    results[0].R.sum().backward()
    results[1].R.sum().backward()
    torch.testing.assert_close(first.grad, second.grad)
    assert singular.grad is None


def test_errors_name_the_place_in_the_list():
    a = matrices()[0]
    with pytest.raises(ValueError, match=r"For a\[1\]: .* but has \(3,\)"):
        hone.qr([a, a[0], a[1]])
    with pytest.raises(TypeError, match=r"For a\[2\]: .* but is int32"):
        hone.qr([a, a, a.astype(np.int32)])
    with pytest.raises(TypeError, match=r"For a\[0\]: .*list"):
        hone.qr([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(TypeError, match="out cannot be used with a list"):
        hone.qr([a], out=(a, a))
