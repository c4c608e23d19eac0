"""Published optimizers take the same steps with hone.qr as with torch.linalg.qr."""

import typing

import pytest
import torch
import typing_extensions

import hone

# One worker then bears the cost of the imports.
pytestmark = pytest.mark.xdist_group("optimizers")
STEPS = 6
SIDES = (4, 36)


def heavyball_soap(parameters, monkeypatch):
    import heavyball

    monkeypatch.setattr(heavyball.utils, "compile_mode", None)
    return heavyball.SOAP(parameters, lr=0.01, precondition_frequency=1, merge_dims=False)


def emerging_soap(parameters, monkeypatch):
    # The one thing that it needs of Python 3.12.
    monkeypatch.setattr(typing, "override", typing_extensions.override, raising=False)
    from emerging_optimizers.soap import SOAP

    exact = {"fp32_matmul_prec": "highest", "qr_fp32_matmul_prec": "highest"}
    # The first gradient is diagonal in its own eigenbasis. With a small eps, Adam would blow the
    # rounding errors around that diagonal up to whole steps.
    return SOAP(parameters, lr=0.01, eps=0.1, **exact)


def noise(side):
    """Of condition 4. With a normal matrix, even an exact QR moves SOAP's steps by 1e-3."""
    u, _, v = torch.linalg.svd(torch.randn(side, side))
    return u * torch.linspace(1, 4, side) @ v


def train(make_optimizer, qr, device, monkeypatch):
    """Returns how far each parameter moved, and the sides of the matrices that `qr` was given."""
    sides = set()
    monkeypatch.setattr(torch.linalg, "qr", lambda a: sides.add(a.shape[-1]) or qr(a))
    torch.manual_seed(0)
    parameters = [torch.zeros(side, side, device=device, requires_grad=True) for side in SIDES]
    optimizer = make_optimizer(parameters, monkeypatch)
    for _ in range(STEPS):
        for parameter in parameters:
            parameter.grad = parameter.detach() + noise(len(parameter)).to(device)
        # Both compile parts of their step, which takes half a minute.
        with torch.compiler.set_stance("force_eager"):
            optimizer.step()
    return [parameter.detach() for parameter in parameters], sides


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("make_optimizer", [heavyball_soap, emerging_soap])
def test_soap_steps_the_same(make_optimizer, device, monkeypatch):
    pytorch_qr = torch.linalg.qr

    def distance(qr):
        moved, sides = train(make_optimizer, qr, device, monkeypatch)
        assert sides == set(SIDES)
        return max((x - y).norm() / y.norm() for x, y in zip(moved, expected, strict=True))

    expected, _ = train(make_optimizer, pytorch_qr, device, monkeypatch)
    assert distance(hone.qr) < 1e-4
    # The steps do depend on the QR: one of an input that is rounded to bf16 fails.
    assert distance(lambda a: pytorch_qr(a.bfloat16().float())) > 1e-3
