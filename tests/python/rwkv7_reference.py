"""The RWKV-7 operators in float64, straight from their formulas. Each updates its state too."""

import numpy as np

ROWS = "x k v r d g a12 v12 v_first neg_u u_a"


def inputs(names, batch=2, tokens=3, channels=128, seed=0):
    random = np.random.default_rng(seed)
    shapes = dict.fromkeys(ROWS.split(), (batch, tokens, channels))
    shapes |= dict.fromkeys(["act", "pre"], (batch, tokens, 4 * channels))
    shapes |= dict.fromkeys(["key", "value"], (4 * channels, channels))
    shapes |= {"shift_state": (batch, channels), "state": (batch, channels // 64, 64, 64)}
    scales = {"key": 0.1, "value": 0.05, "neg_u": 0.1, "u_a": 0.1}
    return [
        (random.standard_normal(shapes.get(name, channels)) * scales.get(name, 1)).astype(
            np.float32 if name == "state" else np.float16
        )
        for name in names
    ]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def by_head(x):
    return x.reshape(*x.shape[:-1], -1, 64)


def over_head(reduce, x):
    return np.repeat(reduce(by_head(x), axis=-1), 64, axis=-1)


def mixes(x, shift_state, *weights):
    previous = np.concatenate([shift_state[:, None], x[:, :-1]], axis=1)
    shift_state[...] = x[:, -1]
    return [x + (previous - x) * weight for weight in weights]


def tmix_mix6(x, shift_state, x_r, x_w, x_k, x_v, x_a, x_g):
    return mixes(x, shift_state, x_r, x_w, x_k, x_v, x_a, x_g)


def tmix_kk_a_gate(k, k_k, a0, a12, k_a):
    a = sigmoid(a0 + a12)
    u = k * k_k / np.maximum(over_head(np.linalg.norm, k * k_k), 1e-12)
    return [k * (1 + (a - 1) * k_a), -u, u * a]


def tmix_vres_gate(v, v_first, v0, v12):
    return v + (v_first - v) * sigmoid(v0 + v12)


def wkv(r, d, k, v, neg_u, u_a, state):
    out = np.empty_like(by_head(r))
    for t in range(r.shape[1]):
        rt, dt, kt, vt, nt, ut = (by_head(x[:, t])[..., None, :] for x in (r, d, k, v, neg_u, u_a))
        removed = (state * nt).sum(-1, keepdims=True)
        decay = np.exp(-np.exp(-0.5) * sigmoid(dt))
        state[...] = state * decay + removed * ut + vt.swapaxes(-1, -2) * kt
        out[:, t] = (state * rt).sum(-1)
    return out.reshape(r.shape)


chunked_wkv = wkv


def tmix_lnx_rkvres_xg(x, r, k, v, r_k, weight, bias, g):
    normed = (x - over_head(np.mean, x)) / np.sqrt(over_head(np.var, x) + 64e-5)
    return (normed * weight + bias + v * over_head(np.sum, r * k * r_k)) * g


def cmix_mix(x, shift_state, x_k):
    return mixes(x, shift_state, x_k)[0]


def cmix_down(act, value):
    return act @ value


def cmix_down_relu(pre, value):
    return relu_square(pre) @ value


def cmix(x, shift_state, x_k, key, value):
    return cmix_down_relu(cmix_mix(x, shift_state, x_k) @ key.T, value)


def relu_square(x):
    return np.maximum(x, 0) ** 2


def act_tanh(x):
    return np.tanh(x)


def act_sigmoid(x):
    return sigmoid(x)


def add_vec(x, vec):
    return x + vec


def assert_accurate(actual, exact, times=2):
    rounding = np.linalg.norm(exact.astype(np.float16) - exact)
    assert actual.shape == exact.shape
    assert np.linalg.norm(actual - exact) <= times * rounding
