"""Swapped models under torch.compile, torch.export and CUDA graphs."""

import pytest
import torch
from torch import nn

from trimul_modules import (
    DIM,
    Adapter,
    OpenFoldStyle,
    Trunk,
    assert_close,
    on_each_device,
    pair_inputs,
    randomised,
    swapped_copy,
)

pytestmark = pytest.mark.usefixtures("inference")


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_swapped_model_compiles_whole_with_no_call_before(device, dynamic):
    torch.compiler.reset()
    swapped, counts = swapped_copy(randomised(Trunk(), device)).eval(), []

    def backend(graph, inputs):
        counts.append(graph.code.count("ops.hone.trimul"))
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(swapped, fullgraph=True, dynamic=dynamic, backend=backend)
    for n in (5, 7) if dynamic else (5,):
        z, mask = pair_inputs(device, n)
        with torch._dynamo.config.patch(error_on_recompile=True):
            assert torch.equal(compiled(z, mask), swapped(z, mask))
    assert set(counts) == {5}


def test_compiled_code_tells_modules_apart_and_notices_an_adapter():
    torch.compiler.reset()
    compiled = torch.compile(lambda module, z: module(z), fullgraph=True, backend="eager")
    z, _ = pair_inputs("cpu", 3)
    for outgoing in (True, False):
        plain = randomised(OpenFoldStyle(outgoing), "cpu")
        swapped = swapped_copy(plain)
        assert_close(compiled(swapped, z), plain(z))
    plain.linear_z = swapped.linear_z = Adapter(plain.linear_z)
    assert_close(compiled(swapped, z), plain(z))


def test_a_swapped_model_is_exported():
    swapped = swapped_copy(randomised(Trunk(), "cpu"))
    z, mask = pair_inputs("cpu", 3)
    program = torch.export.export(swapped, (z, mask))
    assert program.graph_module.code.count("ops.hone.trimul") == 5
    assert torch.equal(program.module()(z, mask), swapped(z, mask))


class GpuLayerNorm(nn.LayerNorm):
    def forward(self, x):
        if not x.is_cuda:
            raise RuntimeError("x must be a CUDA tensor")
        return super().forward(x)


@pytest.mark.gpu
def test_a_layer_that_runs_only_on_a_gpu_is_tried_there_and_a_call_is_captured(trimul_calls):
    plain = OpenFoldStyle(True)
    plain.layer_norm_in = GpuLayerNorm(DIM)
    swapped = swapped_copy(randomised(plain, "cpu")).cuda()
    z, mask = pair_inputs("cuda")
    swapped(z, mask)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = swapped(z, mask)
    z.normal_()
    graph.replay()
    assert_close(y, plain.cuda()(z, mask))
    assert len(trimul_calls) == 2
