import inspect
import io
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import hone
import rwkv7_reference
from rwkv7_model_reference import checkpoint
from trimul_reference import assert_right, converted, inputs

needs_gpu = pytest.mark.gpu
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def tensors(data, device):
    return converted(lambda array: torch.tensor(array, device=device), *data)


def check(y, data):
    assert_right(y.cpu().numpy(), *data)


@on_each_device
def test_eager(device):
    data = inputs()
    y = hone.trimul(*tensors(data, device))
    assert y.device.type == device
    check(y, data)


@on_each_device
def test_a_repeated_trimul_reads_its_arguments_afresh(device):
    x, mask, weights = data = inputs()
    changed = (x[::-1].copy(), 1 - mask, {name: -array for name, array in weights.items()})
    for each in (data, changed):
        x, mask, weights = tensors(each, device)
        for mask_type in (torch.float32, torch.bool):
            check(hone.trimul(x, mask.to(mask_type), weights), each)
    outgoing = hone.trimul(x, mask, weights)
    assert not torch.equal(hone.trimul(x, mask, weights, direction="incoming"), outgoing)


@on_each_device
def test_transposed_and_misaligned(device):
    data = inputs()
    x, mask, weights = converted(
        lambda t: t.t().contiguous().t() if t.ndim == 2 else t, *tensors(data, device)
    )
    check(hone.trimul(x.transpose(1, 2).contiguous().transpose(1, 2), mask, weights), data)
    shifted = torch.empty(x.numel() + 1, device=device)[1:].view_as(x).copy_(x)
    check(hone.trimul(shifted, mask, weights), data)


def test_a_tangent_is_never_silently_cut():
    x, mask, weights = tensors(inputs(), "cpu")
    a = torch.randn(2, 4, 3)
    for call, array in [
        (lambda x: hone.trimul(x, mask, weights), x),
        (lambda bias: hone.trimul(x, mask, weights | {"norm.bias": bias}), weights["norm.bias"]),
        (lambda a: hone.geqrf(a)[0], a),
        (torch.vmap(lambda a: hone.geqrf(a)[0]), a),
        (torch.compile(lambda a: hone.geqrf(a)[0], backend="aot_eager"), a),
        (hone.rwkv7.act_tanh, torch.ones(8).half()),
    ]:
        call(array)
        with pytest.raises(RuntimeError, match="carries a tangent"):
            torch.func.jvp(call, (array,), (array,))
        with pytest.raises(RuntimeError, match="carries a tangent"):
            torch.func.jacfwd(call)(array)
    # What has no tangent is a constant.
    _, tangent = torch.func.jvp(lambda b: b * hone.geqrf(a)[0], (a,), (torch.ones_like(a),))
    assert torch.equal(tangent, hone.geqrf(a)[0])


def test_an_exported_program_never_cuts_a_tangent():
    class Factor(torch.nn.Module):
        def forward(self, a):
            return hone.qr(a).R

    a = torch.randn(4, 3)
    exported = torch.export.export(Factor(), (a,)).module()
    with pytest.raises(RuntimeError, match="no forward-mode derivative in an exported program"):
        torch.func.jvp(exported, (a,), (a,))


def test_a_write_in_place_never_cuts_a_gradient(project):
    kernel = hone.Kernel(project.path)

    class Writes(torch.nn.Module):
        def __init__(self, write):
            super().__init__()
            self.write = write

        def forward(self, x):
            y = x.clone()
            self.write(y, x)
            return y.sum()

    for write in (kernel, lambda y, _: hone.geqrf(y, in_place=True)):
        module, x = Writes(write), torch.ones(4, 3)
        exported = torch.export.export(module, (x,)).module()
        assert exported(x) == module(x)
        x.requires_grad_()
        with pytest.raises(RuntimeError, match="requires a gradient"):
            exported(x)
        with pytest.raises(RuntimeError, match="requires a gradient"):
            torch.func.grad(lambda s, module=module, x=x: s * module(x * 1))(torch.ones(()))


def test_a_gradient_is_never_silently_cut():
    data = inputs()
    x, mask, weights = tensors(data, "cpu")
    with (
        torch.autograd.forward_ad.dual_level(),
        pytest.raises(RuntimeError, match="x carries a tangent"),
    ):
        hone.trimul(torch.autograd.forward_ad.make_dual(x, x), mask, weights)

    weights["norm.bias"] = torch.nn.Parameter(weights["norm.bias"])
    assert hone.trimul(x, mask, weights).requires_grad
    with pytest.raises(RuntimeError, match=r"weights\['norm.bias'\] requires a gradient"):
        hone.pack_trimul(weights)
    with torch.no_grad():
        packed = hone.pack_trimul(weights)
    with pytest.raises(RuntimeError, match="x requires a gradient"):
        hone.trimul(x.clone().requires_grad_(), mask, packed)
    with pytest.raises(RuntimeError, match="requires a gradient"):
        torch.compile(hone.geqrf, fullgraph=True, backend="eager")(x.clone().requires_grad_())
    with torch.no_grad():
        check(hone.trimul(x, mask, weights), data)


def test_errors_name_the_argument():
    data = inputs()
    x, mask, weights = tensors(data, "cpu")
    with pytest.raises(TypeError, match=r"x must be float32 or .*, but is float64"):
        hone.trimul(x.double(), mask, weights)
    with pytest.raises(TypeError, match=r"mask must be a torch\.Tensor, as x is, but is numpy"):
        hone.trimul(x, data[1], weights)
    with pytest.raises(ValueError, match="mask must be on cpu, as x is, but is on meta"):
        hone.trimul(x, mask.to("meta"), weights)


@on_each_device
def test_compile_with_one_graph_for_all_sizes(device):
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(
        lambda x, mask, w: hone.trimul(x * 1, mask, w) * 1,
        fullgraph=True,
        dynamic=True,
        backend=backend,
    )
    with torch._dynamo.config.patch(error_on_recompile=device == "cpu"):
        for n in (7, 12):
            data = inputs(n)
            check(compiled(*tensors(data, device)), data)


def test_the_first_call_may_be_a_compiled_one():
    script = """
import hone, torch
from trimul_reference import *
data = inputs()
compiled = torch.compile(hone.trimul, fullgraph=True, backend="aot_eager")
assert_right(compiled(*converted(torch.tensor, *data)).numpy(), *data)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@needs_gpu
def test_a_side_stream():
    data = inputs(n=101, dim=128, hidden=128)
    x, mask, weights = tensors(data, "cuda")
    hone.trimul(x, mask, weights)
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        # On any other stream the call would see zeros.
        torch.cuda._sleep(200_000_000)
        y = hone.trimul(late.copy_(x), mask, weights)
        assert not side.query(), "the call waited for the GPU"
        check(y, data)


@needs_gpu
@pytest.mark.usefixtures("own_cache")
def test_a_first_call_under_capture_replays_after_larger_calls():
    x, mask, weights = tensors(inputs(n=101, dim=128, hidden=128), "cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = hone.trimul(x, mask, weights)
    for seed in (1, 2):
        hone.trimul(*tensors(inputs(n=200, dim=128, hidden=128), "cuda"))
        data = inputs(n=101, dim=128, hidden=128, seed=seed)
        new_x, new_mask, new_weights = tensors(data, "cuda")
        for old, new in zip(
            [x, mask, *weights.values()], [new_x, new_mask, *new_weights.values()], strict=True
        ):
            old.copy_(new)
        graph.replay()
        check(y, data)


@needs_gpu
def test_output_and_workspace_come_from_the_allocator_and_nothing_is_copied():
    x, _, weights = tensors(inputs(n=256, dim=128, hidden=128), "cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    hone.trimul(x, None, weights)
    needed = x.nbytes + hone.choice("trimul", batch=2, n=256, dim=128, hidden=128).workspace_bytes
    assert needed <= torch.cuda.max_memory_allocated() - before < needed + x.nbytes / 2


def rwkv7_tensors(name, device, **sizes):
    names = inspect.signature(getattr(rwkv7_reference, name)).parameters
    return [torch.tensor(a, device=device) for a in rwkv7_reference.inputs(names, **sizes)]


@on_each_device
def test_qr_and_rwkv7_compile_with_their_mutations(device):
    def work(a, x, state, x_k):
        q, r = hone.qr(a.mT)
        h, tau = hone.geqrf(a.clone(), in_place=True)
        return q @ r, hone.orgqr(h, tau), hone.rwkv7.cmix_mix(x, state, x_k), state * 1

    backend = "inductor" if device == "cuda" else "aot_eager"
    a = torch.randn(2, 6, 4, device=device)
    eager = work(a, *rwkv7_tensors("cmix_mix", device))
    torch.testing.assert_close(eager[:2], (a.mT, torch.linalg.qr(a)[0]), atol=1e-4, rtol=0)
    compiled = torch.compile(work, fullgraph=True, backend=backend)
    torch.testing.assert_close(compiled(a, *rwkv7_tensors("cmix_mix", device)), eager)


@on_each_device
def test_qr_results_have_pytorchs_names_when_repeated_compiled_and_exported(device):
    class Factor(torch.nn.Module):
        def forward(self, a):
            return hone.qr(a), hone.geqrf(a), hone.geqrf(a.clone(), in_place=True), hone.qr(a).R

    a = torch.randn(6, 4, device=device)
    torch.export.save(torch.export.export(Factor(), (a,)), file := io.BytesIO())
    exported = torch.export.load(io.BytesIO(file.getvalue())).module()
    compiled = torch.compile(Factor(), fullgraph=True, backend="aot_eager")
    expected = (torch.linalg.qr(a), torch.geqrf(a), torch.geqrf(a))
    for call in (Factor(), Factor(), compiled, exported):
        *results, r = call(a)
        torch.testing.assert_close(r, expected[0].R, atol=1e-4, rtol=0)
        for result, theirs in zip(results, expected, strict=True):
            assert result._fields == type(theirs).__match_args__
            torch.testing.assert_close(tuple(result), tuple(theirs), atol=1e-4, rtol=0)


@on_each_device
def test_a_repeated_call_is_checked_like_the_first(device):
    x, state, x_k = rwkv7_tensors("cmix_mix", device)
    first = hone.rwkv7.cmix_mix(x, state.clone(), x_k)
    version = state._version
    assert torch.equal(hone.rwkv7.cmix_mix(x, state, x_k), first)
    assert state._version > version
    shifted = torch.empty(x.numel() + 1, dtype=x.dtype, device=device)[1:].view_as(x).copy_(x)
    assert torch.equal(hone.rwkv7.add_vec(x, x_k), hone.rwkv7.add_vec(shifted, x_k))
    with pytest.raises(ValueError, match="share memory"):
        hone.rwkv7.cmix_mix(x, state[:1].expand_as(state), x_k)
    with pytest.raises(RuntimeError, match="x_k requires a gradient"):
        hone.rwkv7.cmix_mix(x, state, x_k.requires_grad_())


@on_each_device
def test_a_repeated_call_may_write_an_inference_tensor(device):
    with torch.inference_mode():
        a = torch.randn(4, 4, device=device)
        first, second = (hone.geqrf(a.clone(), in_place=True) for _ in range(2))
    assert torch.equal(first.a, second.a)


@on_each_device
def test_an_export_records_a_repeated_call_on_a_real_tensor(device):
    constant = torch.randn(4, 4, device=device)

    class Model(torch.nn.Module):
        def forward(self, x):
            return x + hone.qr(constant).R

    Model()(constant)
    program = torch.export.export(Model(), (constant.clone(),), strict=False)
    assert torch.ops.hone.qr.default in [node.target for node in program.graph.nodes]


@needs_gpu
@pytest.mark.parametrize("batch", [1, 8, 15, 30, 80])
def test_rwkv7_gives_the_same_bits_200_times_in_a_chain(batch):
    for name in sorted({*hone.rwkv7.__all__} - {"Model", "State", "sample"}):
        arrays = rwkv7_tensors(name, "cuda", batch=batch, tokens=2, channels=1024)
        runs = []
        for _ in range(200):
            # The copies come from a dependent launch too, so a missing wait would show.
            copies = [
                hone.rwkv7.add_vec(a, a.new_zeros(a.shape[-1]))
                if a.dtype is torch.half
                else a.clone()
                for a in arrays
            ]
            results = getattr(hone.rwkv7, name)(*copies)
            runs.append([*(results if isinstance(results, tuple) else [results]), *copies])
            assert all(map(torch.equal, runs[0], runs[-1])), name
            del runs[1:]


@needs_gpu
@pytest.mark.parametrize("loaders", [0, 128])
@pytest.mark.parametrize(("threads", "rows"), [(256, 1), (128, 2), (32, 4), (64, 8)])
def test_each_wkv_config_gives_the_bits_of_one_token_at_a_time(threads, rows, loaders):
    *inputs, state = rwkv7_tensors("wkv", "cuda", batch=3, tokens=91, channels=1024)
    stepped = state.clone()
    steps = [hone.rwkv7.wkv(*(x[:, t : t + 1] for x in inputs), stepped) for t in range(91)]
    expected = torch.cat(steps, dim=1)
    with hone.pinned("rwkv7.wkv", THREADS=threads, ROWS=rows, LOADERS=loaders):
        for _ in range(200):
            at_once = state.clone()
            assert torch.equal(hone.rwkv7.wkv(*inputs, at_once), expected)
            assert torch.equal(at_once, stepped)


@needs_gpu
@pytest.mark.parametrize("shape", [(7, 300, 300), (1, 9000, 40)])
def test_qr_replays_in_a_graph_and_follows_new_pointers(shape):
    a = torch.randn(shape, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        q, r = hone.qr(a)
    kept = []
    for _ in range(3):
        a.normal_()
        graph.replay()
        torch.testing.assert_close(q @ r, a, atol=1e-4, rtol=0)
        kept += [a.clone()]
        kept += hone.qr(kept[-1])
        assert torch.equal(kept[-2], q)


@needs_gpu
def test_dropping_a_model_does_not_spoil_a_capture():
    model = hone.rwkv7.Model(checkpoint(), device="cuda")
    state, x = model.state(1), torch.zeros(8, device="cuda")
    model.forward([[1, 2]], state)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        x += 1
        del model, state
        x += 1
    graph.replay()
    assert (x == 2).all()


@needs_gpu
def test_two_graphs_replay_on_two_streams_at_once():
    runs = []
    for _ in range(2):
        a, graph = torch.randn(9, 400, 400, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            h = hone.geqrf(a)[0]
        runs.append((graph, torch.cuda.Stream(), h, hone.geqrf(a)[0], a))
    torch.cuda.synchronize()
    for graph, stream, *_ in runs * 20:
        with torch.cuda.stream(stream):
            graph.replay()
    torch.cuda.synchronize()
    assert all(torch.equal(h, expected) for _, _, h, expected, _ in runs)


@needs_gpu
@pytest.mark.alone
@pytest.mark.usefixtures("own_cache")
def test_tuning_beside_another_process_warns_and_stores_nothing():
    load = """
import time, torch
a = torch.randn(4096, 4096, device="cuda"); a @ a; print(flush=True); end = time.time() + 60
while time.time() < end: (a @ a @ a @ a).sum().item()
"""
    shape = {"channels": 4032}
    with subprocess.Popen([sys.executable, "-c", load], stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            with pytest.warns(RuntimeWarning, match="busy"):
                hone.tune("rwkv7.add_vec", progress=False, **shape)
        finally:
            other.terminate()
    assert hone.choice("rwkv7.add_vec", **shape).origin != "tuned"
