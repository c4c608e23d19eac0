"""hone.qr where a program has torch.linalg.qr: derivatives, vmap and out=."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import func
from torch.autograd import forward_ad

import hone

on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def matrices(*shape, device="cpu"):
    """Well conditioned, so that fp32's derivatives are close to the exact ones."""
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return (noise + 4 * torch.eye(*shape[-2:])).to(device)


def loss(qr, a):
    """Weighs each element of Q and R differently, even those below R's diagonal."""
    return sum(
        (x + torch.arange(x.numel(), device=x.device).view(x.shape)).sin().sum() for x in qr(a)
    )


def assert_like_pytorch(work, a):
    exact = work(torch.linalg.qr, a.double())
    torch.testing.assert_close(work(hone.qr, a), exact, atol=2e-5, rtol=2e-5, check_dtype=False)


def gradient(qr, a, of=loss):
    a = a.clone().requires_grad_()
    return torch.autograd.grad(of(qr, a), a)


def tangents(qr, a):
    with forward_ad.dual_level():
        return [forward_ad.unpack_dual(x).tangent for x in qr(forward_ad.make_dual(a, a.cos()))]


def second_gradient(qr, a):
    a = a.clone().requires_grad_()
    (first,) = torch.autograd.grad(loss(qr, a), a, create_graph=True)
    return torch.autograd.grad(first.square().sum(), a)


@on_each_device
@pytest.mark.parametrize("shape", [(4, 4), (2, 4, 3), (2, 1, 3, 4), (0, 4, 3), (3, 0)])
@pytest.mark.parametrize("work", [gradient, tangents, second_gradient])
def test_derivatives(work, shape, device):
    assert_like_pytorch(work, matrices(*shape, device=device))


def test_gradients_of_one_factor_and_of_a_wide_complete_qr():
    a = matrices(3, 4)
    assert_like_pytorch(partial(gradient, of=lambda qr, a: qr(a).Q.sum()), a)
    assert_like_pytorch(partial(gradient, of=lambda qr, a: qr(a.mT).R.sum()), a)
    assert_like_pytorch(lambda qr, a: gradient(partial(qr, mode="complete"), a), a)


@pytest.mark.parametrize(
    ("mode", "message"), [("r", "needs Q, which mode 'r' omits"), ("complete", "is not unique")]
)
def test_modes_with_no_derivative_fail_only_when_it_is_asked_for(mode, message):
    a = matrices(4, 3).requires_grad_()
    r = hone.qr(a, mode).R
    with pytest.raises(RuntimeError, match=message):
        r.sum().backward()
    with pytest.raises(RuntimeError, match=message):
        tangents(partial(hone.qr, mode=mode), a.detach())


TRANSFORMS = {
    "vmap": lambda qr, a: tuple(func.vmap(qr, in_dims=2)(a)),
    "nested vmap": lambda qr, a: tuple(func.vmap(func.vmap(qr))(torch.stack([a, -a]))),
    "vmap of r": lambda qr, a: tuple(func.vmap(partial(qr, mode="r"))(a))[1],
    "vmap of grad": lambda qr, a: func.vmap(func.grad(partial(loss, qr)))(a),
    "grad of vmap": lambda qr, a: func.grad(partial(loss, func.vmap(qr)))(a),
    "backward of vmap": lambda qr, a: gradient(func.vmap(qr), a),
    "jvp of vmap": lambda qr, a: tuple(func.jvp(func.vmap(qr), (a,), (a.cos(),))[1]),
    "jacrev": lambda qr, a: tuple(func.jacrev(qr)(a[0])),
    "hessian": lambda qr, a: func.hessian(partial(loss, qr))(a[0]),
    "jacfwd twice": lambda qr, a: func.jacfwd(func.jacfwd(partial(loss, qr)))(a[0]),
    "functionalize": lambda qr, a: tuple(func.functionalize(qr)(a)),
}


@on_each_device
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name, device):
    assert_like_pytorch(TRANSFORMS[name], matrices(2, 4, 3, device=device))


def test_vmap_makes_one_call_of_each_op(monkeypatch):
    shapes, run = [], hone._eager.run
    monkeypatch.setattr(
        hone._eager, "run", lambda *given: shapes.append(given[1][0].shape) or run(*given)
    )
    hone.refresh()
    a = matrices(5, 4, 3)
    h, tau = func.vmap(hone.geqrf)(a)
    q = func.vmap(hone.orgqr)(h, tau)
    torch.testing.assert_close(q, func.vmap(hone.qr)(a).Q)
    assert shapes == [a.shape] * 3
    shared = func.vmap(hone.orgqr, in_dims=(0, None))(h, tau[0])
    torch.testing.assert_close(shared, torch.linalg.householder_product(h, tau[0].expand(5, 3)))
    with pytest.raises(RuntimeError, match="a requires a gradient"):
        func.vmap(hone.geqrf)(a.requires_grad_())


def test_vmap_does_not_take_a_batch_of_vectors_for_a_matrix():
    for qr in (hone.qr, func.grad(partial(loss, hone.qr))):
        with pytest.raises(ValueError, match=r"\[\.\.\., m, n\], but has \(3,\)"):
            func.vmap(qr)(matrices(4, 3))


@on_each_device
def test_compiled(device):
    def compiled(work, **options):
        return torch.compile(work, backend="aot_eager", **options)

    a = matrices(2, 3, 4, device=device)
    whole = compiled(lambda a: func.vmap(hone.qr)(a * 1), fullgraph=True)
    torch.testing.assert_close(gradient(whole, a), gradient(hone.qr, a))
    forward = compiled(lambda a: func.jvp(lambda a: hone.qr(a).Q, (a,), (a.cos(),))[1])
    torch.testing.assert_close(forward(a), tangents(hone.qr, a)[0])


@on_each_device
@pytest.mark.parametrize("mode", ["reduced", "complete", "r"])
def test_out(mode, device):
    a = matrices(2, 4, 3, device=device)
    expected = torch.linalg.qr(a, mode)
    for out in ([a.new_empty(0), a.new_empty(0)], [torch.empty_like(x) for x in expected]):
        result = hone.qr(a, mode, out=tuple(out))
        assert result.Q is out[0]
        assert result.R is out[1]
        torch.testing.assert_close(out, list(expected))


def test_out_may_be_the_input_or_have_another_shape_or_be_numpy():
    a = matrices(4, 3)
    expected, array = tuple(hone.qr(a)), a.numpy().copy()
    with pytest.warns(UserWarning, match=r"out\[1\] was resized from \(2,\) to \(3, 3\)"):
        r = hone.qr(a, out=(a, torch.empty(2))).R
    torch.testing.assert_close((a, r), expected)
    out = np.empty((4, 3), np.float32), np.empty((3, 3), np.float32)
    hone.qr(array, out=out)
    np.testing.assert_array_equal(out[0], expected[0])
    with pytest.raises(ValueError, match=r"out\[1\] must have the shape \(3, 3\), but has"):
        hone.qr(array, out=(out[0], out[0]))


def test_a_bad_out_is_named_and_nothing_is_written():
    a, q, r = matrices(4, 3), torch.zeros(4, 3), torch.zeros(3, 3)
    for out, error, message in [
        (q, TypeError, "out must be a tuple of 2 arrays"),
        ((q, r.numpy()), TypeError, r"out\[1\] must be a Tensor, but is ndarray"),
        ((q, r.double()), TypeError, r"out\[1\] must be torch.float32, but is torch.float64"),
        ((q, r.to("meta")), ValueError, r"out\[1\] must be on cpu, but is on meta"),
        ((q, r.clone().requires_grad_()), RuntimeError, "not differentiable"),
    ]:
        with pytest.raises(error, match=message):
            hone.qr(a, out=out)
    with pytest.raises(RuntimeError, match="not differentiable"):
        hone.qr(a.requires_grad_(), out=(q, r))
    assert not q.any()
