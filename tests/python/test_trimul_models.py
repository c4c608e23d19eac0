"""triangle_multiplicative_update, which takes cuEquivariance's keywords."""

import copy
import enum
import subprocess
import sys

import numpy as np
import pytest
import torch

import hone
from trimul_modules import BoltzStyle, pair_inputs, randomised

pytestmark = pytest.mark.usefixtures("inference")
Precision = enum.Enum("Precision", "NONE DEFAULT TF32 TF32x3 IEEE MXFP8 BFLOAT16", start=-1)


def keywords(module):
    return {name.replace(".", "_"): weight for name, weight in module.named_parameters()}


@pytest.mark.parametrize(
    ("device", "dtype", "n", "width"),
    [
        ("cpu", "bfloat16", 12, 16),
        *(
            pytest.param("cuda", each, 101, 128, marks=pytest.mark.gpu)
            for each in ("bfloat16", "float16")
        ),
    ],
)
def test_sixteen_bits_err_at_most_twice_as_much_as_pytorch(device, dtype, n, width):
    module = randomised(BoltzStyle(width, width, 1e-5), device).to(getattr(torch, dtype))
    x, mask = pair_inputs(device, n, width)
    x = x.to(getattr(torch, dtype))
    exact = copy.deepcopy(module).double()(x.double(), mask)
    y = hone.triangle_multiplicative_update(x, direction="incoming", mask=mask, **keywords(module))
    assert y.dtype == x.dtype
    ours, theirs = (y - exact).abs(), (module(x, mask) - exact).abs()
    assert ours.max() <= 2 * theirs.max()
    assert ours.mean() <= 2 * theirs.mean()


def test_keywords_are_checked_by_their_own_names():
    given = keywords(BoltzStyle())
    x, _ = pair_inputs("cpu")
    with pytest.raises(TypeError, match="g_in_weight is required"):
        hone.triangle_multiplicative_update(x, **given | {"g_in_weight": None})
    with pytest.raises(ValueError, match=r"g_out_weight must have the shape .*gate=after"):
        hone.triangle_multiplicative_update(x, **given | {"g_out_weight": given["p_out_weight"]})
    with pytest.raises(ValueError, match="workspace limit is 100 bytes"):
        hone.triangle_multiplicative_update(x, **given, workspace_limit=100)


@pytest.fixture
def update():
    given = keywords(randomised(BoltzStyle(), "cpu"))
    x, mask = pair_inputs("cpu", 3)

    def call(convert=lambda tensor: tensor, **options):
        weights = {name: convert(weight) for name, weight in given.items()}
        return hone.triangle_multiplicative_update(
            convert(x), "incoming", convert(mask), **weights, **options
        )

    return call


def test_each_precision_has_its_accuracy(update):
    results = {accuracy: update(accuracy=accuracy) for accuracy in ("fast", "full")}
    assert not torch.equal(results["fast"], results["full"])
    for member in set(Precision) - {Precision.BFLOAT16}:
        accuracy = "fast" if member.name in ("TF32", "MXFP8") else "full"
        for spelling in (member, member.value, member.name, member.name.lower()):
            assert torch.equal(update(precision=spelling), results[accuracy]), spelling
    assert torch.equal(update(precision="ieee", accuracy="fast"), results["fast"])
    for wrong in ("fp32", 6, True, 3.0, torch.float32):
        with pytest.raises(ValueError, match="precision must be None, a TriMulPrecision or one of"):
            update(precision=wrong)


def test_a_precision_of_bfloat16_rounds_the_arrays(update):
    expected = update(torch.Tensor.bfloat16, accuracy="fast")
    for spelling in ("bfloat16", "BF16", Precision.BFLOAT16, 5):
        torch.testing.assert_close(update(precision=spelling), expected, atol=0, rtol=0)
    torch.testing.assert_close(update(torch.Tensor.bfloat16), expected, atol=0, rtol=0)


def test_the_default_precision_follows_tf32_and_autocast(update):
    fast, full = update(accuracy="fast"), update(accuracy="full")
    assert np.array_equal(update(lambda tensor: tensor.detach().numpy()), full)
    for call in (update, torch.compile(update, fullgraph=True, backend="eager")):
        assert torch.equal(call(), full)
        with torch.autocast("cpu"):
            assert torch.equal(call(), fast)
        torch.backends.cuda.matmul.allow_tf32 = True
        try:
            assert torch.equal(call(), fast)
            assert torch.equal(call(precision="ieee"), full)
        finally:
            torch.backends.cuda.matmul.allow_tf32 = False


def test_the_default_precision_follows_the_newer_tf32_switch():
    """In a process of its own, since PyTorch refuses a mixture of the two switches."""
    script = """
import torch
from hone._trimul.precision import accuracy_of
torch.backends.fp32_precision = "tf32"
print(accuracy_of("NONE", torch.ones(1)))
torch.backends.cuda.matmul.fp32_precision = "ieee"
print(accuracy_of("NONE", torch.ones(1)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "fast\nfull\n"


def test_jax_arrays_are_rounded_to_bfloat16_too(update):
    import jax

    cpu = jax.devices("cpu")[0]
    y = update(lambda tensor: jax.device_put(tensor.detach().numpy(), cpu), precision="bfloat16")
    assert y.dtype == "bfloat16"
    assert y.tolist() == update(precision="bfloat16").tolist()
