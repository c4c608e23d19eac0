"""Hard random RWKV-7 checkpoints, and their exact logits."""

import io
import json
import re

import numpy as np

CHANNELS, FFN, VOCABULARY, LAYERS = 128, 264, 50, 3
RANKS = {"w": 24, "a": 32, "v": 8, "g": 40}


def checkpoint(seed=0):
    """The first layer's heads give so little that their norm's epsilon matters."""
    random = np.random.default_rng(seed)
    tensors = {}

    def add(name, shape, spread, mean=0.0):
        tensors[name] = random.normal(mean, spread, shape).astype(np.float16)

    def add_norm(name):
        add(f"{name}.weight", CHANNELS, 0.3, 1)
        add(f"{name}.bias", CHANNELS, 0.3)

    add("emb.weight", (VOCABULARY, CHANNELS), 0.004)
    add("head.weight", (VOCABULARY, CHANNELS), CHANNELS**-0.5)
    add_norm("blocks.0.ln0")
    add_norm("ln_out")
    for layer in range(LAYERS):
        block = f"blocks.{layer}"
        for name in ("ln1", "ln2", "att.ln_x"):
            add_norm(f"{block}.{name}")
        for name in (*(f"att.x_{q}" for q in "rwkvag"), "ffn.x_k", "att.k_k", "att.k_a"):
            add(f"{block}.{name}", (1, 1, CHANNELS), 0.3, 0.5)
        for q, rank in RANKS.items():
            add(f"{block}.att.{q}1", (CHANNELS, rank), CHANNELS**-0.5)
            add(f"{block}.att.{q}2", (rank, CHANNELS), rank**-0.5)
        for q in "wav":
            add(f"{block}.att.{q}0", (1, 1, CHANNELS), 1.5)
        add(f"{block}.att.r_k", (CHANNELS // 64, 64), 0.1)
        for name in ("receptance", "key", "value", "output"):
            gain = 0.004 if (layer, name) == (0, "receptance") else 1
            add(f"{block}.att.{name}.weight", (CHANNELS, CHANNELS), gain * CHANNELS**-0.5)
        add(f"{block}.ffn.key.weight", (FFN, CHANNELS), CHANNELS**-0.5)
        add(f"{block}.ffn.value.weight", (CHANNELS, FFN), FFN**-0.5)
    return tensors


def tuned_state(seed=0):
    """[value, key] for each head."""
    random, shape = np.random.default_rng(seed), (CHANNELS // 64, 64, 64)
    return {
        f"blocks.{layer}.att.time_state": random.normal(0, 0.3, shape).astype(np.float16)
        for layer in range(LAYERS)
    }


def safetensors(tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {
            "dtype": f"F{8 * array.itemsize}",
            "shape": array.shape,
            "data_offsets": offsets,
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def pickled(value, **settings):
    """What torch.save() writes, with tensors in place of the arrays."""
    import torch

    def converted(each):
        if isinstance(each, dict):
            return {name: converted(inner) for name, inner in each.items()}
        return torch.tensor(each) if isinstance(each, np.ndarray) else each

    torch.save(converted(value), file := io.BytesIO(), **settings)
    return file.getvalue()


def in_ai00_form(tensors):
    return {
        name: array.swapaxes(-1, -2).copy()
        if re.search(r"\.([wavg][12]|time_state)$", name)
        else array
        for name, array in tensors.items()
    }


def in_fla_form(tensors):
    """The names and shapes of the parameters of flash-linear-attention's RWKV7ForCausalLM."""
    fla = {
        "model.embeddings.weight": tensors["emb.weight"],
        "lm_head.weight": tensors["head.weight"],
    }

    def add_norm(new, old):
        fla.update({f"{new}.{part}": tensors[f"{old}.{part}"] for part in ("weight", "bias")})

    add_norm("model.norm", "ln_out")
    add_norm("model.layers.0.pre_norm", "blocks.0.ln0")
    for layer in range(LAYERS):
        new, old = f"model.layers.{layer}.", f"blocks.{layer}."
        add_norm(new + "attn_norm", old + "ln1")
        add_norm(new + "ffn_norm", old + "ln2")
        add_norm(new + "attn.g_norm", old + "att.ln_x")
        for name in ("receptance", "key", "value", "output"):
            fla[f"{new}attn.{name[0]}_proj.weight"] = tensors[f"{old}att.{name}.weight"]
        for q in "rwkvag":
            fla[f"{new}attn.x_{q}"] = tensors[f"{old}att.x_{q}"]
        for name in ("k_k", "k_a", "r_k"):
            fla[f"{new}attn.{name}"] = tensors[f"{old}att.{name}"].squeeze()
        for name in ("x_k", "key.weight", "value.weight"):
            fla[f"{new}ffn.{name}"] = tensors[f"{old}ffn.{name}"].squeeze()
        for q in "wagv" if layer > 0 else "wag":
            fla[f"{new}attn.{q}_lora.lora.0.weight"] = tensors[f"{old}att.{q}1"].T.copy()
            fla[f"{new}attn.{q}_lora.lora.2.weight"] = tensors[f"{old}att.{q}2"].T.copy()
            if q != "g":
                fla[f"{new}attn.{q}_lora.lora.2.bias"] = tensors[f"{old}att.{q}0"].squeeze()
    return fla


def exact_logits(tensors, tokens):
    """For every position of one sequence, token by token."""
    w = {name: np.squeeze(array).astype(np.float64) for name, array in tensors.items()}

    def norm(x, name, eps=1e-5, width=CHANNELS):
        x = x.reshape(-1, width)
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + eps)
        return x.ravel() * w[f"{name}.weight"] + w[f"{name}.bias"]

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    def heads(x):
        return x.reshape(-1, 64)

    shifts = np.zeros((LAYERS, 2, CHANNELS))
    states = np.zeros((LAYERS, CHANNELS // 64, 64, 64))
    for layer in range(LAYERS):
        states[layer] = w.get(f"blocks.{layer}.att.time_state", 0)
    logits = []
    for token in tokens:
        x = norm(w["emb.weight"][token], "blocks.0.ln0")
        for layer, (shift, s) in enumerate(zip(shifts, states, strict=True)):
            att, ffn = f"blocks.{layer}.att.", f"blocks.{layer}.ffn."
            z = norm(x, f"blocks.{layer}.ln1")
            m = {q: z + (shift[0] - z) * w[f"{att}x_{q}"] for q in "rwkvag"}
            shift[0] = z
            r, k, v = (
                w[f"{att}{name}.weight"] @ m[name[0]] for name in ("receptance", "key", "value")
            )
            d = w[att + "w0"] + np.tanh(m["w"] @ w[att + "w1"]) @ w[att + "w2"]
            a = sigmoid(w[att + "a0"] + m["a"] @ w[att + "a1"] @ w[att + "a2"])
            g = sigmoid(m["g"] @ w[att + "g1"]) @ w[att + "g2"]
            u = heads(k * w[att + "k_k"])
            u /= np.linalg.norm(u, axis=1, keepdims=True)
            k = k * (1 + (a - 1) * w[att + "k_a"])
            if layer == 0:
                v_first = v
            else:
                v = v + (v_first - v) * sigmoid(
                    w[att + "v0"] + m["v"] @ w[att + "v1"] @ w[att + "v2"]
                )
            s[:] = (
                s * heads(np.exp(-np.exp(-0.5) * sigmoid(d)))[:, None]
                - (s @ u[..., None]) * (u * heads(a))[:, None]
                + heads(v)[..., None] * heads(k)[:, None]
            )
            y = norm(s @ heads(r)[..., None], att + "ln_x", 64e-5, 64)
            y += (heads(v) * (heads(r * k) * w[att + "r_k"]).sum(1, keepdims=True)).ravel()
            x = x + w[att + "output.weight"] @ (y * g)
            z = norm(x, f"blocks.{layer}.ln2")
            pre = w[ffn + "key.weight"] @ (z + (shift[1] - z) * w[ffn + "x_k"])
            shift[1] = z
            x = x + w[ffn + "value.weight"] @ np.maximum(pre, 0) ** 2
        logits.append(w["head.weight"] @ norm(x, "ln_out"))
    return np.array(logits)
