"""Swapped modules whose forward depends on the sizes of a call."""

import copy
import functools

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import hone
import pair_reference as plain
from hone._swap import memory, sizes, trials
from trimul_modules import DIM, BoltzStyle, randomised

pytestmark = pytest.mark.usefixtures("inference")
LIMIT = 20
each_kind = pytest.mark.parametrize("base", [BoltzStyle, plain.Attention, plain.Transition])


@functools.cache
def near_the_diagonal(n, device):
    positions = torch.arange(n, device=device)
    return (positions - positions[:, None]).abs() < LIMIT


def in_chunks(y, stop):
    whole = torch.zeros_like(y)
    for start in range(0, stop, 4):
        whole[:, start : start + 4] = y[:, start : start + 4]
    return whole


def cropped(y):
    whole = torch.zeros_like(y)
    whole[:, :LIMIT] = y[:, :LIMIT]
    return whole


# Each does nothing to a result whose N is at most LIMIT, in a batch of at most 2.
CHANGES = {
    "doubled": lambda y, n: 2 * y if n > LIMIT else y,
    "doubled by a tensor": lambda y, n: y * torch.tensor(1.0 + (n > LIMIT), device=y.device),
    "doubled by a count": lambda y, n: y * (1 + (torch.ones_like(y).sum(1, True) > LIMIT)),
    "cropped": lambda y, n: cropped(y),
    "banded": lambda y, n: y * near_the_diagonal(n, y.device)[..., None],
    "last chunk lost": lambda y, n: in_chunks(y, n - n % 4) if n > LIMIT else y,
    "batch": lambda y, n: y.flip(0) if len(y) > 2 else y,
    "detached": lambda y, n: (y + y.detach()) / 2 if n > LIMIT else y,
    "chunked": lambda y, n: in_chunks(y, n),
    "another way": lambda y, n: (y + y) / 2 if n > LIMIT else y,
    "a kernel": lambda y, n: y if n <= LIMIT or y.data_ptr() else pytest.fail("a null pointer"),
    "none": lambda y, n: y,
}


def modules(base, change, device="cpu"):
    class Changed(base):
        def forward(self, x, mask):
            if base is plain.Transition:
                y = super().forward(x) * mask[..., None]
            else:
                y = super().forward(x, mask)
            return CHANGES[change](y, x.shape[1])

    swapped = copy.deepcopy(original := randomised(Changed(), device))
    assert hone.swap(swapped) == [""]
    return original, swapped


def inputs(module, n, batch=1, device="cpu"):
    dim = DIM if isinstance(module, BoltzStyle) else plain.DIM
    return torch.randn(batch, n, n, dim, device=device), torch.ones(batch, n, n, device=device)


def assert_near(given, expected):
    torch.testing.assert_close(given, expected, atol=5e-2, rtol=2e-2)


@pytest.fixture
def hone_calls(trimul_calls, layer_calls):
    return lambda: len(trimul_calls) + len(layer_calls)


@each_kind
@pytest.mark.parametrize("change", list(CHANGES)[:7])
def test_only_the_sizes_at_which_it_differs_get_the_original(base, change, hone_calls):
    original, swapped = modules(base, change)
    large = inputs(original, 3, batch=3) if change == "batch" else inputs(original, LIMIT + 1)
    small = inputs(original, 6)
    state = torch.get_rng_state()
    assert torch.equal(swapped(*large), original(*large))
    assert hone_calls() == 0
    assert_near(swapped(*small), original(*small))
    assert hone_calls() == 1
    assert torch.equal(torch.get_rng_state(), state)


@each_kind
@pytest.mark.parametrize(
    ("change", "expected"),
    [("none", [17]), ("another way", [33]), ("chunked", [34, 35]), ("a kernel", [34, 35])],
)
def test_the_same_result_by_any_path_stays_on_hone(
    base, change, expected, hone_calls, sizes_tried, monkeypatch
):
    monkeypatch.setattr(trials, "_STRIP_ELEMENTS", 5000)
    original, swapped = modules(base, change)
    for n in (34, 35, 34):
        swapped(*inputs(original, n))
    assert hone_calls() == 3
    assert sizes_tried == expected


def test_other_gradients_at_a_larger_size_are_kept_in_a_checkpoint():
    pair = modules(BoltzStyle, "detached")
    x, mask = inputs(pair[0], LIMIT + 1)
    leaves = [x.clone().requires_grad_() for _ in pair]
    with torch.enable_grad():
        for module, leaf in zip(pair, leaves, strict=True):
            checkpoint(module, leaf, mask, use_reentrant=False).square().sum().backward()
    assert torch.equal(leaves[0].grad, leaves[1].grad)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("base", "change"),
    [(BoltzStyle, "doubled"), (plain.Attention, "doubled"), (plain.Transition, "cropped")],
)
def test_compiled_code_is_not_used_at_a_size_that_differs(base, change, dynamic):
    torch.compiler.reset()
    original, swapped = modules(base, change)
    on_hone = []

    def backend(graph, _inputs):
        on_hone.append("ops.hone" in graph.code)
        return graph

    compiled = torch.compile(swapped, fullgraph=True, dynamic=dynamic, backend=backend)
    for n in (6, 7, LIMIT + 1):
        arrays = inputs(original, n)
        assert_near(compiled(*arrays), original(*arrays))
    assert on_hone == [True] * (1 if dynamic else 2) + [False]


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_takes_only_sizes_that_are_alike(strict):
    original, swapped = modules(plain.Transition, "doubled")

    def exported(most):
        n = torch.export.Dim("n", min=3, max=most)
        shapes = [{1: n, 2: n}] * 2
        return torch.export.export(
            swapped, inputs(original, 6), dynamic_shapes=shapes, strict=strict
        )

    assert "ops.hone" in exported(LIMIT).graph_module.code
    with pytest.raises(torch._dynamo.exc.UserError, match="Constraints violated"):
        exported(LIMIT + 1)


def test_a_trial_that_runs_out_of_memory_warns_once_and_leaves_the_original(monkeypatch):
    def compare(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(sizes, "_compare", compare)
    original, swapped = modules(BoltzStyle, "chunked")
    arrays = inputs(original, 6)
    with pytest.warns(RuntimeWarning, match=r"lacks the memory to try Changed at .*\(1, 6, 6\)"):
        swapped(*arrays)
    assert torch.equal(swapped(*arrays), original(*arrays))


def test_old_sizes_are_forgotten(monkeypatch, sizes_tried):
    monkeypatch.setattr(memory, "_MOST_FINDINGS", 6)
    original, swapped = modules(plain.Transition, "none")
    for n in (2, 3, 4, 5, 6, 2):
        swapped(*inputs(original, n))
    assert sizes_tried.count(2) == 2


@pytest.mark.gpu
@each_kind
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_sizes_are_checked_on_a_gpu_but_not_in_a_capture(base, dtype, hone_calls, sizes_tried):
    for change, expected, runs in (
        ("none", 17, 2),
        ("chunked", 301, 2),
        ("last chunk lost", 301, 0),
    ):
        original, swapped = (each.to(dtype) for each in modules(base, change, "cuda"))
        warm, cold = (
            [each.to(dtype) for each in inputs(original, n, 1, "cuda")] for n in (301, 42)
        )
        original(*cold)
        before, state = hone_calls(), torch.cuda.get_rng_state()
        sizes_tried.clear()
        eager = swapped(*warm)
        assert torch.equal(torch.cuda.get_rng_state(), state)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            results = swapped(*warm), swapped(*cold)
        graph.replay()
        assert set(sizes_tried) == {expected}
        assert hone_calls() - before == runs
        assert_near(results, (eager, original(*cold)))
        assert (eager - original(*warm)).norm() < 0.05 * eager.norm()
