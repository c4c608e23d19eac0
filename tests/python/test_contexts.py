"""A call runs in the caller's context and graph, whatever those were at the first call."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import hone
from rwkv7_model_reference import checkpoint

pytestmark = pytest.mark.gpu

# In a process of its own, since the first call and the exit are both a part of it.
GREEN = """
import sys, torch, hone
from torch.cuda.green_contexts import GreenContext

x = torch.zeros(64, 4096, device="cuda", dtype=torch.half)
a = torch.zeros(2, 600, 600, device="cuda")
values = torch.randn_like(a)

def check():
    for scale, wait in ((1, 10), (3, 200_000_000)):
        torch.cuda._sleep(wait)
        x.fill_(scale)
        a.copy_(scale * values)
        y, (q, r) = hone.rwkv7.relu_square(x), hone.qr(a)
        torch.cuda.synchronize()
        assert (y == scale**2).all() and (q @ r - a).abs().max() < 1e-2

if sys.argv[1] == "outside":
    check()
for _ in range(2):
    green = GreenContext.create(num_sms=32, device_id=0)
    green.set_context()
    check()
    green.pop_context()
    del green
    check()
"""


def test_green_contexts():
    for first_call in ("outside", "inside"):
        subprocess.run([sys.executable, "-c", GREEN, first_call], check=True, timeout=200)


def test_one_token_in_a_green_context_needs_no_cooperative_launch():
    from torch.cuda.green_contexts import GreenContext

    tensors = checkpoint()
    model, tokens = hone.rwkv7.Model(tensors, device="cuda"), torch.tensor([[3]], device="cuda")
    whole, in_part = model.state(1), model.state(1)
    expected = model.forward(tokens, whole)
    green = GreenContext.create(num_sms=32, device_id=0)
    green.set_context()
    try:
        logits = model.forward(tokens, in_part)
        torch.cuda.synchronize()
        assert (logits - expected).norm() < 1e-2 * expected.norm()
    finally:
        green.pop_context()


def test_a_graph_from_cupy_owns_its_workspace_and_its_copies():
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        a = cupy.random.default_rng(0).standard_normal((16, 256, 512), dtype="float32")[..., ::2]
        expected = hone.geqrf(a)[0].get()
        stream.synchronize()
        stream.begin_capture()
        outputs = hone.geqrf(a)
        graph = stream.end_capture()
        sizes = [a.nbytes, hone.choice("geqrf", batch=16, n=256).workspace_bytes]
        later = [cupy.zeros(size, "uint8") for size in 4 * sizes]
        for _ in range(2):
            graph.launch(stream)
        assert not any(each.any() for each in later)
        np.testing.assert_array_equal(outputs[0].get(), expected)
