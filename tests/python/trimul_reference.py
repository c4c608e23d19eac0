"""TriMul inputs as NumPy arrays, and the exact result."""

import numpy as np

DIM, HIDDEN = 16, 8


def inputs(n=7, leading=(2,), dim=DIM, hidden=HIDDEN, seed=0):
    random = np.random.default_rng(seed)

    def normal(*shape):
        spread = shape[0] ** -0.5 if len(shape) == 2 else 1
        return (spread * random.standard_normal(shape)).astype(np.float32)

    weights = {"to_out.weight": normal(dim, hidden)}
    for name in ("left_proj", "right_proj", "left_gate", "right_gate", "out_gate"):
        weights[f"{name}.weight"] = normal(hidden, dim)
    for name, width in (("norm", dim), ("to_out_norm", hidden)):
        weights |= {f"{name}.weight": normal(width), f"{name}.bias": normal(width)}
    return normal(*leading, n, n, dim), random.random((*leading, n, n)) < 0.7, weights


def converted(convert, x, mask, weights):
    return convert(x), convert(mask), {name: convert(w) for name, w in weights.items()}


def exact(x, mask, weights, direction="outgoing"):
    w = {name: weight.astype(np.float64) for name, weight in weights.items()}

    def norm(v, name):
        v = (v - v.mean(-1, keepdims=True)) / np.sqrt(v.var(-1, keepdims=True) + 1e-5)
        return v * w[f"{name}.weight"] + w[f"{name}.bias"]

    def gate(name):
        return 1 / (1 + np.exp(-z @ w[f"{name}_gate.weight"].T))

    z = norm(x.astype(np.float64), "norm")
    kept = 1 if mask is None else mask[..., None]
    a, b = (z @ w[f"{side}_proj.weight"].T * gate(side) * kept for side in ("left", "right"))
    t = np.einsum(
        "...ikh,...jkh->...ijh" if direction == "outgoing" else "...kih,...kjh->...ijh", a, b
    )
    return norm(t, "to_out_norm") * gate("out") @ w["to_out.weight"].T


def assert_right(y, x, mask, weights, direction="outgoing"):
    assert y.shape == x.shape
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, exact(x, mask, weights, direction), 2e-2, 2e-2, equal_nan=False)
