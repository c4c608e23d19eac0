"""Plain PyTorch modules that are laid out as real models' TriMuls are, and helpers to try them."""

import copy

import pytest
import torch
from torch import nn

import hone

DIM, HIDDEN = 16, 8
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def contract(a, b, outgoing):
    return torch.einsum("...ikh,...jkh->...ijh" if outgoing else "...kih,...kjh->...ijh", a, b)


class OpenFoldStyle(nn.Module):
    def __init__(self, outgoing, fused=False, bias=True, dim=DIM, hidden=HIDDEN):
        super().__init__()
        self._outgoing, self.fused = outgoing, fused
        self.layer_norm_in = nn.LayerNorm(dim, bias=bias)
        self.layer_norm_out = nn.LayerNorm(hidden)
        for name in ("ab_p", "ab_g") if fused else ("a_p", "a_g", "b_p", "b_g"):
            setattr(self, f"linear_{name}", nn.Linear(dim, hidden * (1 + fused), bias))
        self.linear_z, self.linear_g = nn.Linear(hidden, dim, bias), nn.Linear(dim, dim, bias)

    def forward(self, z, mask=None, inplace_safe=False, _add_with_inplace=False):
        x = self.layer_norm_in(z)
        kept = 1 if mask is None else mask[..., None]
        if self.fused:
            a, b = (kept * self.linear_ab_p(x) * self.linear_ab_g(x).sigmoid()).chunk(2, -1)
        else:
            a = kept * self.linear_a_p(x) * self.linear_a_g(x).sigmoid()
            b = kept * self.linear_b_p(x) * self.linear_b_g(x).sigmoid()
        t = self.layer_norm_out(contract(a, b, self._outgoing))
        update = self.linear_z(t) * self.linear_g(x).sigmoid()
        if not inplace_safe:
            return update
        return z.add_(update) if _add_with_inplace else z.copy_(update)


class BoltzStyle(nn.Module):
    def __init__(self, dim=DIM, hidden=HIDDEN, eps=0.1):
        super().__init__()
        self.norm_in, self.norm_out = nn.LayerNorm(dim, eps), nn.LayerNorm(hidden, eps)
        self.p_in, self.g_in = (nn.Linear(dim, 2 * hidden, bias=False) for _ in range(2))
        self.p_out, self.g_out = nn.Linear(hidden, dim, bias=False), nn.Linear(dim, dim, bias=False)

    def forward(self, x, mask, use_kernels=False):
        x = self.norm_in(x)
        a, b = (self.p_in(x) * self.g_in(x).sigmoid() * mask[..., None]).chunk(2, -1)
        t = contract(a, b, "Outgoing" in type(self).__name__)
        return self.p_out(self.norm_out(t)) * self.g_out(x).sigmoid()


class BoltzStyleOutgoing(BoltzStyle):
    pass


class Trunk(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(
            [
                OpenFoldStyle(True),
                OpenFoldStyle(False, fused=True),
                OpenFoldStyle(False, bias=False),
            ]
        )
        self.first, self.tri_mul_in = BoltzStyleOutgoing(), BoltzStyle()

    def forward(self, z, mask):
        z = z.clone()
        self.blocks[0](z, mask=mask, inplace_safe=True, _add_with_inplace=True)
        z = z + self.blocks[1](z, mask[0]) + self.blocks[2](z=z)
        return z + self.first(z, mask, True) + self.tri_mul_in(z, mask=mask)


class Adapter(nn.Module):
    """Like a LoRA wrapper, it shows its base layer's weight."""

    weight = property(lambda self: self.base.weight)
    bias = property(lambda self: self.base.bias)

    def __init__(self, base):
        super().__init__()
        self.base, self.delta = base, copy.deepcopy(base)

    def forward(self, x):
        return self.base(x) + self.delta(x)


def randomised(module, device):
    for parameter in module.parameters():
        parameter.normal_(0, parameter.shape[-1] ** -0.5 if parameter.ndim == 2 else 1)
    return module.to(device)


def pair_inputs(device, n=6, dim=DIM):
    return torch.randn(2, n, n, dim, device=device), torch.rand(2, n, n, device=device) < 0.7


def assert_close(given, expected):
    torch.testing.assert_close(given, expected, atol=3e-4, rtol=3e-4)


def swapped_copy(module):
    made = copy.deepcopy(module)
    assert hone.swap_trimul(made, accuracy="full")
    return made
