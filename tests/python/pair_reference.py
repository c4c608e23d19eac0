"""Triangle attention and the transition in plain PyTorch, as functions and as modules."""

import torch
from torch import nn
from torch.nn.functional import layer_norm, linear, silu

# Tests share these, since each other size is another compile.
DIM, HEADS, WIDTH, HIDDEN = 16, 2, 16, 64


def attention(q, k, v, bias, mask=None, scale=None):
    logits = q @ k.mT * (scale or q.shape[-1] ** -0.5) + bias
    return (logits if mask is None else logits.masked_fill(mask == 0, -1e9)).softmax(-1) @ v


def _layers(x, weights):
    z = layer_norm(x, x.shape[-1:], weights["norm.weight"], weights.get("norm.bias"))
    return lambda name, rows=z: linear(rows, weights[f"{name}.weight"], weights.get(f"{name}.bias"))


def update(x, mask, weights, node="starting", transpose_bias=False):
    if node == "ending":
        flipped = update(x.transpose(-2, -3), mask.mT, weights, transpose_bias=transpose_bias)
        return flipped.transpose(-2, -3)
    project = _layers(x, weights)
    bias = project("pair_bias").movedim(-1, -3).unsqueeze(-4)
    q, k, v = (
        project(name).unflatten(-1, (bias.shape[-3], -1)).transpose(-2, -3)
        for name in ("query", "key", "value")
    )
    o = attention(q, k, v, bias.mT if transpose_bias else bias, mask[..., None, None, :])
    return project("to_out", o.transpose(-2, -3).flatten(-2) * project("gate").sigmoid())


def transition(x, weights):
    project = _layers(x, weights)
    up = project("up")
    return project("down", silu(project("gate")) * up if "gate.weight" in weights else up.relu())


def _weights(shapes, biased):
    weights = {"norm.weight": 1 + torch.randn(DIM) / 5, "norm.bias": torch.randn(DIM) / 5}
    for name, (outputs, inputs) in shapes.items():
        weights[f"{name}.weight"] = torch.randn(outputs, inputs) * inputs**-0.5
        if biased:
            weights[f"{name}.bias"] = torch.randn(outputs)
    return weights


def update_weights(biased=False):
    shapes = dict.fromkeys(("query", "key", "value", "gate"), (HEADS * WIDTH, DIM))
    return _weights(shapes | {"pair_bias": (HEADS, DIM), "to_out": (DIM, HEADS * WIDTH)}, biased)


def transition_weights(biased=False):
    return _weights({"gate": (HIDDEN, DIM), "up": (HIDDEN, DIM), "down": (DIM, HIDDEN)}, biased)


class Attention(nn.Module):
    """With OpenFold's names."""

    def __init__(self, dim=DIM):
        super().__init__()
        inner = HEADS * WIDTH
        self.layer_norm, self.linear = nn.LayerNorm(dim), nn.Linear(dim, HEADS, bias=False)
        layers = {f"linear_{each}": nn.Linear(dim, inner, bias=False) for each in "qkvg"}
        self.mha = nn.ModuleDict(layers | {"linear_o": nn.Linear(inner, dim, bias=False)})

    def weights(self):
        names = ("query", "key", "value", "gate", "to_out")
        layers = dict(zip(names, self.mha.values(), strict=True))
        layers |= {"pair_bias": self.linear, "norm": self.layer_norm}
        weights = {f"{name}.weight": layer.weight for name, layer in layers.items()}
        return weights | {"norm.bias": self.layer_norm.bias}

    def forward(self, x, mask):
        return update(x, mask, self.weights())


class Transition(nn.Module):
    """With Boltz's names."""

    def __init__(self, dim=DIM):
        super().__init__()
        self.norm, self.fc3 = nn.LayerNorm(dim), nn.Linear(HIDDEN, dim, bias=False)
        self.fc1, self.fc2 = (nn.Linear(dim, HIDDEN, bias=False) for _ in range(2))

    def forward(self, x):
        z = self.norm(x)
        return self.fc3(silu(self.fc1(z)) * self.fc2(z))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.transition = Attention(), Transition()

    def forward(self, x, mask):
        x = x + self.attention(x, mask)
        return x + self.transition(x)


def names_in_the_manual():
    names = {name: torch.randn(1, 5, HEADS, 5, WIDTH) for name in "qkv"}
    return names | {
        "bias": torch.randn(1, 1, HEADS, 5, 5),
        "x": torch.randn(1, 5, 5, DIM),
        "mask": torch.ones(1, 5, 5),
        "attention_weights": update_weights(),
        "transition_weights": transition_weights(),
        "model": Block(),
    }
