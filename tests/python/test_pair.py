"""Triangle attention and the transition from Python, and in swapped modules."""

import copy
import pickle

import numpy as np
import pytest
import torch

import hone
import pair_reference as plain
from pair_reference import DIM, HEADS, WIDTH

pytestmark = pytest.mark.usefixtures("inference")
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def moved(value, *where):
    if isinstance(value, dict):
        return {name: each.to(*where) for name, each in value.items()}
    return value.to(*where) if isinstance(value, torch.Tensor) else value


def assert_as_good_as_pytorch(given, function, *arguments, dtype=torch.float16):
    exact, theirs = (
        function(*(moved(each, kind) for each in arguments)) for kind in (torch.float64, dtype)
    )
    assert given.shape == exact.shape
    assert (given.cpu() - exact).norm() <= (theirs - exact).norm()


def pairs(n=9):
    mask = (torch.rand(2, n, n) < 0.7).float()
    mask[0, 1] = mask[0, :, 2] = 0
    return torch.randn(2, n, n, DIM), mask


@on_each_device
def test_attention_takes_cuequivariances_arguments(device):
    q, k, v = (torch.randn(2, 2, length, HEADS, WIDTH).transpose(2, 3) for length in (5, 70, 70))
    bias, mask = torch.randn(2, 1, HEADS, 5, 70), torch.rand(2, 2, 1, 1, 70) < 0.7
    mask[1, 0] = False
    bias[..., :66:2] = -torch.inf
    arguments = [each.bfloat16() for each in (q, k, v, bias)]
    given = hone.triangle_attention(*(each.to(device) for each in [*arguments, mask]), scale=0.4)
    assert given.dtype == torch.bfloat16
    assert_as_good_as_pytorch(given, plain.attention, *arguments, mask, 0.4, dtype=torch.bfloat16)


@on_each_device
def test_the_layer_at_each_node(device):
    (x, mask), weights = pairs(), plain.update_weights()
    for node, flips in [("starting", False), ("ending", False), ("ending", True)]:
        arrays = (moved(each, device) for each in (x, mask, weights))
        given = hone.triangle_attention_update(*arrays, node, transpose_bias=flips)
        # fp16 cannot hold -1e9, so PyTorch gets bf16 and hone must be 8 times as close.
        exact = plain.update(x.double(), mask, moved(weights, torch.float64), node, flips)
        assert_as_good_as_pytorch(
            exact + 8 * (given.cpu() - exact),
            plain.update,
            *(x, mask, weights, node, flips),
            dtype=torch.bfloat16,
        )


def test_a_workspace_limit_changes_no_bit():
    (x, mask), weights = pairs(), plain.update_weights()
    with pytest.raises(ValueError, match=r"needs at least \d+") as refusal:
        hone.triangle_attention_update(x, mask, weights, workspace_limit=1000)
    least = int(str(refusal.value).split()[-1])
    assert torch.equal(
        hone.triangle_attention_update(x, mask, weights, workspace_limit=least),
        hone.triangle_attention_update(x, mask, weights),
    )


@on_each_device
def test_a_transition_with_biases_a_mask_and_a_residual(device):
    x, mask, weights = torch.randn(3, 30, DIM), torch.rand(3, 30), plain.transition_weights(True)
    given = hone.transition(x.to(device), moved(weights, device), True, mask=mask.to(device))
    assert_as_good_as_pytorch(
        given, lambda x, mask, w: x + mask[..., None] * plain.transition(x, w), x, mask, weights
    )


def assert_has_four_digits(given, exact):
    assert (given.cpu() - exact).norm() <= 1e-4 * exact.norm()


@on_each_device
@pytest.mark.parametrize("size", [1e-8, 1e6])
def test_fp32_heads_may_have_any_size(device, size):
    q, k, v = torch.randn(3, 1, 4, HEADS, 9, WIDTH)
    bias, mask = torch.randn(1, 1, HEADS, 9, 9), torch.rand(1, 4, 1, 1, 9) < 0.7
    mask[0, 0] = False
    mask[0, 1:, ..., 0] = True
    # Each row has a size of its own, and padding holds rubbish.
    sizes = size * torch.tensor([1, 1e-3, 1e3, 1]).view(4, 1, 1, 1)
    k, v = (torch.where(mask.mT, each * sizes, 1e30 * each) for each in (k, v))
    arguments = (q / sizes, k, v, bias, mask)
    given = hone.triangle_attention(*(each.to(device) for each in arguments))
    exact = plain.attention(*(each.double() for each in arguments))
    for row in range(4):
        assert_has_four_digits(given[0, row], exact[0, row])


@on_each_device
@pytest.mark.parametrize("size", [1e-7, 1e6])
def test_fp32_weights_may_have_any_size(device, size):
    x, mask = pairs(5)

    def check(ours, theirs, arrays, weights, **powers):
        scaled = {
            name: each * size ** powers.get(name.split(".")[0], 0) for name, each in weights.items()
        }
        given = ours(*(moved(each, device) for each in (*arrays, scaled)))
        exact = theirs(*(moved(each, torch.float64) for each in (*arrays, scaled)))
        assert_has_four_digits(given, exact)

    attention = (hone.triangle_attention_update, plain.update, (x, mask), plain.update_weights())
    check(*attention, value=1)
    check(*attention, to_out=1)
    check(*attention, query=1, key=-1)
    check(*attention, norm=1, pair_bias=-1, query=-1, key=-1, gate=-1)
    transition = (hone.transition, plain.transition, (x,), plain.transition_weights())
    for powers in ({"gate": 1, "up": 1}, {"up": 1, "down": -1}, {"down": 1}, {"norm": 1}):
        check(*transition, **powers)


def assert_layer_has_four_digits(name, weights, device):
    x, mask = pairs(5)
    ours, theirs, arrays = {
        "attention": (hone.triangle_attention_update, plain.update, (x, mask, weights)),
        "transition": (hone.transition, plain.transition, (x, weights)),
    }[name]
    given = ours(*(moved(each, device) for each in arrays))
    exact = theirs(*(moved(each, torch.float64) for each in arrays))
    for channel in range(DIM):
        assert_has_four_digits(given[..., channel], exact[..., channel])


def weights_of(name, biased=False):
    return (plain.update_weights if name == "attention" else plain.transition_weights)(biased)


# The layer, how many channels stand out, and for each weight their axis and power of the size.
OUTLIERS = {
    "neuron": ("transition", 1, {"gate": (0, 1), "up": (0, 1), "down": (-1, -2)}),
    "input": ("transition", 1, {"norm": (0, 1), "gate": (-1, -1), "up": (-1, -1)}),
    "output": ("transition", 1, {"down": (0, 1)}),
    "head": ("attention", WIDTH, {"value": (0, 1), "to_out": (-1, -1)}),
    "query channel": ("attention", 1, {"query": (0, 1), "key": (0, -1)}),
    "step gate": ("attention", 1, {"gate": (0, 1), "to_out": (-1, -1)}),
}


@on_each_device
@pytest.mark.parametrize("size", [1e5, 1e12])
@pytest.mark.parametrize("outlier", OUTLIERS)
def test_fp32_channels_may_differ_in_size(device, outlier, size):
    name, count, powers = OUTLIERS[outlier]
    weights = weights_of(name)
    for key, each in weights.items():
        if key.split(".")[0] in powers:
            axis, power = powers[key.split(".")[0]]
            each.narrow(axis, 0, count).mul_(size**power)
    assert_layer_has_four_digits(name, weights, device)


@on_each_device
@pytest.mark.parametrize("bias", [-23, -60])
@pytest.mark.parametrize(("name", "last"), [("attention", "to_out"), ("transition", "down")])
def test_nearly_shut_fp32_gates_keep_their_digits(device, name, last, bias):
    weights = weights_of(name, True)
    weights["gate.bias"] += bias
    del weights[f"{last}.bias"]
    assert_layer_has_four_digits(name, weights, device)


@on_each_device
def test_a_huge_fp32_value_counts_by_its_faint_weight(device):
    q, k, v = torch.randn(3, 1, 4, HEADS, 9, WIDTH)
    bias, mask = torch.randn(1, 1, HEADS, 9, 9), torch.ones(1, 4, 1, 1, 9, dtype=torch.bool)
    v[..., 3, :] *= 1e12
    bias[..., 3] -= 28
    given = hone.triangle_attention(*(each.to(device) for each in (q, k, v, bias, mask)))
    assert_has_four_digits(given, plain.attention(*(each.double() for each in (q, k, v, bias))))


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_fp32_follows_autocast(precision):
    x, weights = torch.randn(7, DIM), plain.transition_weights()
    with torch.autocast("cpu", getattr(torch, precision)):
        given = hone.transition(x, weights)
    assert torch.equal(given, hone.transition(x, weights, precision=precision))
    assert not torch.equal(given, hone.transition(x, weights))


def test_weights_of_zero_leave_the_biases():
    x, mask = torch.randn(3, 30, DIM), torch.ones(3, 30)
    weights = plain.transition_weights(True)
    weights |= {name: 0 * each for name, each in weights.items() if name.endswith("weight")}
    given = hone.transition(x, weights, True, mask=mask)
    torch.testing.assert_close(given, x + weights["down.bias"])


def test_numpy_arrays_and_an_empty_batch():
    x, weights = torch.randn(7, DIM), plain.transition_weights()
    given = hone.transition(x.numpy(), {name: each.numpy() for name, each in weights.items()})
    assert np.array_equal(given, hone.transition(x, weights).numpy())
    assert hone.transition(x[:0], weights).shape == (0, DIM)


def test_bad_arguments_are_named():
    (x, mask), attention, mlp = pairs(), plain.update_weights(), plain.transition_weights()
    q, bias = torch.zeros(1, 3, HEADS, 3, WIDTH), torch.zeros(1, 1, HEADS, 3, 3)
    wide = torch.zeros(1, 3, HEADS, 3, 48)
    update = hone.triangle_attention_update
    for message, attempt in {
        "scale must be": lambda: hone.triangle_attention(q, q, q, bias, scale=0),
        "bias must have the shape": lambda: hone.triangle_attention(q, q, q, bias[..., :2]),
        "width must be 16, 32 or 64": lambda: hone.triangle_attention(wide, wide, wide, bias),
        "precision must be": lambda: update(x, mask, attention, precision="tf32"),
        "node must be": lambda: update(x, mask, attention, "middle"),
        "mask must have the shape": lambda: update(x, mask[:, :2], attention),
        "It lacks .'pair_bias.weight'": lambda: update(x, mask, mlp),
        "query.weight.* must have the shape": lambda: update(
            x, mask, attention | {"query.weight": torch.zeros(33, DIM)}
        ),
        "It has .'fc1.weight'": lambda: hone.transition(x, mlp | {"fc1.weight": x}),
        "no gate.weight": lambda: hone.transition(x, mlp | {"gate.weight": None, "gate.bias": x}),
    }.items():
        with pytest.raises(ValueError, match=message):
            attempt()
    with torch.enable_grad(), pytest.raises(RuntimeError, match="x requires a gradient"):
        hone.transition(x.requires_grad_(), mlp)


def swapped_block():
    block = plain.Block()
    swapped = copy.deepcopy(block)
    assert hone.swap(swapped) == ["attention", "transition"]
    return block, swapped


def test_swapped_layers_can_be_pickled_compiled_and_unswapped(layer_calls):
    block, swapped = swapped_block()
    x, mask = pairs()
    given = swapped(x, mask)
    assert layer_calls == ["triangle_attention_update", "transition"]
    torch.testing.assert_close(given, block(x, mask), atol=2e-3, rtol=2e-3)
    assert torch.equal(pickle.loads(pickle.dumps(swapped))(x, mask), given)
    assert torch.equal(torch.compile(swapped, backend="aot_eager", fullgraph=True)(x, mask), given)
    assert hone.unswap(swapped) == ["attention", "transition"]
    assert torch.equal(swapped(x, mask), block(x, mask))


def test_gradients_hooks_and_single_rows_get_the_original(layer_calls):
    block, swapped = swapped_block()
    x, mask = pairs()
    with torch.enable_grad():
        assert swapped(x, mask).requires_grad
    assert torch.equal(swapped.transition(x[:, 0]), block.transition(x[:, 0]))
    swapped.transition.fc1.register_forward_hook(lambda *_: None)
    assert torch.equal(swapped.transition(x), block.transition(x))
    assert layer_calls == []


class WithoutItsMask(plain.Attention):
    def forward(self, x, mask):
        return super().forward(x, torch.ones_like(mask))


class ZeroesMaskedRows(plain.Attention):
    def forward(self, x, mask):
        return super().forward(x, mask) * mask.bool().any(-1)[..., None, None]


class Clamps(plain.Transition):
    def forward(self, x):
        return super().forward(x).clamp(-1e3, 1e3)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (WithoutItsMask, "is not triangle attention's"),
        (ZeroesMaskedRows, "is not triangle attention's"),
        (Clamps, "on large values is not a transition's"),
        (lambda: plain.Transition(dim=392), "hone cannot run its layers: .*dim"),
    ],
)
def test_a_layer_that_differs_is_left_alone(make, reason):
    with pytest.warns(RuntimeWarning, match=reason):
        assert hone.swap(make()) == []
