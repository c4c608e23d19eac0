"""Swapped modules in a model that is being trained."""

import copy

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import hone
from trimul_modules import (
    BoltzStyle,
    OpenFoldStyle,
    assert_close,
    pair_inputs,
    randomised,
    swapped_copy,
)


def made(module, device="cpu"):
    torch.manual_seed(0)
    with torch.no_grad():
        return randomised(module, device)


def gradients(module, x, *arguments, **keywords):
    leaf = x.clone().requires_grad_()
    y = module(leaf.clone(), *arguments, **keywords)
    return torch.autograd.grad((y * x.cos()).sum(), [leaf, *module.parameters()])


class Pair(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.first = OpenFoldStyle(True, fused=True, dim=dim, hidden=dim)
        self.second = BoltzStyle(dim, dim)

    def forward(self, z, mask):
        z = z + self.first(z, mask)
        return z + checkpoint(self.second, z, mask, use_reentrant=False)


def losses(model, x, mask, autocast):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    found = []
    for _ in range(4):
        with torch.autocast(x.device.type, torch.bfloat16, enabled=autocast):
            loss = (model(x, mask) - x).float().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        found.append(loss.item())
    return found


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("dim", "autocast", "allowed"), [(16, False, 1e-4), (64, True, 1e-2)])
def test_a_swapped_model_trains_to_the_same_losses(dim, autocast, allowed, device, trimul_calls):
    plain = made(Pair(dim), device)
    swapped = copy.deepcopy(plain)
    assert len(hone.swap(swapped, accuracy="fast" if autocast else "full")) == 2
    x, mask = pair_inputs(device, 5, dim)
    expected = losses(plain, x, mask, False)
    assert expected[-1] < 0.7 * expected[0]
    assert losses(swapped, x, mask, autocast) == pytest.approx(expected, rel=allowed)
    assert len(trimul_calls) == 3 * len(expected)


def test_a_compiled_model_has_the_originals_gradients():
    plain = made(Pair(16))
    compiled = swapped_copy(plain)
    compiled.compile(fullgraph=True, backend="aot_eager")
    x, mask = pair_inputs("cpu", 3)
    assert_close(gradients(compiled, x, mask), gradients(plain, x, mask))


class AddsInPlace(BoltzStyle):
    def forward(self, x, mask):
        return x.add_(super().forward(x.clone(), mask))


def test_an_update_in_place_has_the_originals_gradients(trimul_calls):
    plain = made(AddsInPlace())
    x, mask = pair_inputs("cpu", 3)
    assert_close(gradients(swapped_copy(plain), x, mask), gradients(plain, x, mask))
    assert len(trimul_calls) == 1


class Detaches(BoltzStyle):
    def forward(self, x, mask):
        return super().forward(0.5 * (x + x.detach()), mask)


def test_the_same_result_with_other_gradients_is_left_to_the_original(trimul_calls):
    plain = made(Detaches())
    swapped = swapped_copy(plain)
    x, mask = pair_inputs("cpu", 3)
    assert_close(gradients(swapped, x, mask), gradients(plain, x, mask))
    assert not trimul_calls
    with torch.no_grad():
        swapped(x, mask)
    assert len(trimul_calls) == 1
