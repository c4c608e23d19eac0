"""Derivatives in JAX, against its own of the plain formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hone
from trimul_reference import inputs

pytestmark = pytest.mark.usefixtures("jax_device")


@pytest.fixture(autouse=True)
def exact_products():
    with jax.default_matmul_precision("highest"):
        yield


def normal(*shape, seed=0):
    return jnp.asarray(np.random.default_rng(seed).standard_normal(shape), jnp.float32)


def assert_close(actual, wanted, allowed):
    def error(ours, theirs):
        assert ours.shape == theirs.shape
        return np.linalg.norm(np.float64(ours) - np.float64(theirs)) / np.linalg.norm(theirs)

    errors = jax.tree.map(error, actual, wanted)
    assert all(each < allowed for each in jax.tree.leaves(errors)), errors


def gram_schmidt(a):
    """It has the derivatives that JAX's own QR lacks, those of a wide matrix."""
    columns = []
    for index in range(min(a.shape[-2:])):
        column = a[..., index]
        for earlier in columns:
            column = column - earlier * (earlier * column).sum(-1, keepdims=True)
        columns.append(column / jnp.linalg.norm(column, axis=-1, keepdims=True))
    q = jnp.stack(columns, -1)
    return q, jnp.triu(q.mT @ a)


def qr_loss(factor):
    def loss(a):
        q, r = factor(a)
        signs = jnp.sign(jnp.diagonal(r, 0, -2, -1))
        q, r = q * signs[..., None, :], r * signs[..., None]
        return (q * normal(*q.shape, seed=1)).sum() + (r * normal(*r.shape, seed=2)).sum() ** 2

    return loss


@pytest.mark.parametrize("shape", [(2, 7, 4), (4, 4), (3, 5)])
@pytest.mark.parametrize(
    "derivative",
    [jax.grad, jax.jacfwd, jax.hessian, lambda f: jax.jacrev(jax.grad(f))],
    ids=["reverse", "forward", "forward over reverse", "reverse over reverse"],
)
def test_qr(shape, derivative):
    ours, theirs = (jax.jit(derivative(qr_loss(each))) for each in (hone.qr, gram_schmidt))
    assert_close(ours(normal(*shape)), theirs(normal(*shape)), 1e-4)


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
def test_second_derivatives_of_qr_in_a_scan(outer):
    def second(factor):
        def loss(a):
            q, _ = jax.lax.scan(lambda q, _: (factor(q + a)[0], None), a, length=2)
            return (q * normal(7, 4, seed=1)).sum()

        return jax.jit(outer(lambda a: jax.grad(loss)(a)[0, 0]))(normal(7, 4))

    assert_close(second(hone.qr), second(jnp.linalg.qr), 1e-4)


def test_qr_between_vmaps():
    def gradients(factor):
        return jax.vmap(jax.grad(qr_loss(jax.vmap(factor))))(normal(3, 2, 7, 4))

    assert_close(gradients(hone.qr), gradients(jnp.linalg.qr), 1e-4)


def plain(x, mask, w, direction="outgoing", gate="before", residual=False, **_):
    x, w = jax.tree.map(lambda each: each.astype("float32"), (x, w))

    def project(layer, rows):
        return rows @ w[f"{layer}.weight"].T + w.get(f"{layer}.bias", 0)

    def norm(layer, rows):
        return jax.nn.standardize(rows, epsilon=1e-5) * w[f"{layer}.weight"] + w[f"{layer}.bias"]

    z = norm("norm", x)
    a, b = (
        project(f"{side}_proj", z) * jax.nn.sigmoid(project(f"{side}_gate", z)) * mask[..., None]
        for side in ("left", "right")
    )
    sums = "...ikh,...jkh" if direction == "outgoing" else "...kih,...kjh"
    t = norm("to_out_norm", jnp.einsum(f"{sums}->...ijh", a, b))
    opening = jax.nn.sigmoid(project("out_gate", z))
    y = project("to_out", t) * opening if gate == "after" else project("to_out", t * opening)
    return x + y if residual else y


def trimul_gradients(update, x, mask, weights):
    def loss(x, weights):
        return (update(x, mask, weights) * normal(*x.shape).astype(x.dtype)).sum()

    gradients = jax.jit(jax.grad(loss, (0, 1)))(x, weights)
    assert jax.tree.map(jnp.result_type, gradients) == jax.tree.map(jnp.result_type, (x, weights))
    return jax.tree.map(np.float32, gradients)


def in_bfloat16():
    """The form that the fused kernels take."""
    x, mask, weights = inputs(9, dim=64, hidden=64)
    weights["to_out.bias"] = normal(64)
    return jnp.asarray(x, "bfloat16"), mask, weights


@pytest.mark.parametrize("form", [{}, {"direction": "incoming", "residual": True}])
def test_trimul_in_fp32(form):
    x, mask, weights = inputs()
    weights["left_gate.bias"] = normal(8).astype("float16")
    ours, theirs = (
        trimul_gradients(lambda *given, f=f: f(*given, accuracy="full", **form), x, mask, weights)
        for f in (hone.trimul, plain)
    )
    assert_close(ours[1].pop("left_gate.bias"), theirs[1].pop("left_gate.bias"), 1e-3)
    assert_close(ours, theirs, 1e-5)


@pytest.mark.parametrize(
    "transform",
    [lambda f: f, jax.checkpoint, lambda f: jax.vmap(f, (0, 0, None))],
    ids=["plain", "checkpoint", "vmap"],
)
@pytest.mark.parametrize("recompute", [None, True])
def test_trimul_in_bfloat16(transform, recompute):
    def update(f):
        return transform(lambda *given: f(*given, gate="after", recompute=recompute))

    ours, theirs = (trimul_gradients(update(f), *in_bfloat16()) for f in (hone.trimul, plain))
    assert_close(ours, theirs, 8e-3)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("sizes", [{"leading": (0,)}, {"n": 0}])
def test_an_empty_trimul_has_zero_gradients(sizes, dtype):
    x, mask, weights = inputs(**sizes)
    dx, of_weights = trimul_gradients(hone.trimul, jnp.asarray(x, dtype), mask, weights)
    assert dx.shape == x.shape
    assert not any(each.any() for each in of_weights.values())


def test_planes_are_saved_only_for_a_gradient():
    x, mask, weights = in_bfloat16()

    def loss(x, recompute=None):
        return hone.trimul(x, mask, weights, gate="after", recompute=recompute).sum()

    def saves(function):
        return "trimul_saving" in jax.jit(function).lower(x).as_text()

    assert saves(jax.grad(loss))
    assert not saves(loss)
    assert not saves(jax.grad(lambda x: loss(x, True)))


def test_a_scanned_stack_of_layers():
    x, mask, first = inputs()
    layers = jax.tree.map(lambda *each: np.stack(each), first, inputs(seed=1)[2])

    def stack(f):
        def run(x, mask, layers):
            def layer(x, weights):
                return f(x, mask, weights, accuracy="full", residual=True), None

            return jax.lax.scan(layer, x, layers)[0]

        return run

    ours, theirs = (trimul_gradients(stack(f), x, mask, layers) for f in (hone.trimul, plain))
    assert_close(ours, theirs, 1e-4)


def test_missing_derivatives_are_named():
    x, mask, weights = inputs()

    def loss(x, mask=mask):
        return hone.trimul(x, mask, weights).sum() ** 2

    for function, argument, complaint in [
        (jax.grad(lambda mask: loss(x, mask)), mask * 1.0, "no gradient for its mask"),
        (jax.grad(lambda x: jax.grad(loss)(x).sum()), x, "no second derivative"),
        (jax.grad(lambda a: hone.geqrf(a).tau.sum()), normal(3, 3), "geqrf has no derivative"),
        (jax.grad(lambda a: hone.qr(a, "r").R.sum()), normal(3, 3), "needs Q"),
        (jax.grad(lambda a: hone.qr(a, "complete").R.sum()), normal(4, 3), "not unique"),
    ]:
        with pytest.raises(RuntimeError, match=complaint):
            jax.eval_shape(function, argument)


def test_an_op_with_no_derivative_may_feed_a_constant():
    def loss(scale, a):
        return scale * hone.geqrf(jax.lax.stop_gradient(scale * a)).tau.sum()

    a = normal(7, 4)
    np.testing.assert_allclose(jax.jit(jax.grad(loss))(1.0, a), hone.geqrf(a).tau.sum(), 1e-6)
