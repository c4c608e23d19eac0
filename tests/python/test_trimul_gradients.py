"""TriMul's backward pass, against autograd in fp64."""

import random

import pytest
import torch
from torch.nn.functional import layer_norm, linear
from torch.utils.checkpoint import checkpoint

import hone

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
LINEAR = ["left_proj", "right_proj", "left_gate", "right_gate", "out_gate", "to_out"]


def plain(x, mask, w, direction="outgoing", gate="after", residual=False, eps=1e-5):
    def project(layer, rows):
        return linear(rows, w[f"{layer}.weight"], w.get(f"{layer}.bias"))

    def norm(layer, rows):
        return layer_norm(rows, rows.shape[-1:], w[f"{layer}.weight"], w[f"{layer}.bias"], eps)

    z = norm("norm", x)
    kept = 1 if mask is None else mask[..., None].to(x.dtype)
    a, b = (project(f"{s}_proj", z) * project(f"{s}_gate", z).sigmoid() * kept for s in SIDES)
    sums = "...ikh,...jkh" if direction == "outgoing" else "...kih,...kjh"
    t = norm("to_out_norm", torch.einsum(f"{sums}->...ijh", a, b))
    opening = project("out_gate", z).sigmoid()
    y = project("to_out", t) * opening if gate == "after" else project("to_out", t * opening)
    return x + y if residual else y


SIDES = ("left", "right")


class Case:
    def __init__(self, pairs, dim, hidden, dtype, device="cpu", weights=None, vectors=True, **form):
        torch.manual_seed(dim + hidden)
        self.form = {"gate": "after"} | form
        gate = dim if self.form["gate"] == "after" else hidden
        shapes = dict.fromkeys(LINEAR, (hidden, dim))
        shapes |= {"out_gate": (gate, dim), "to_out": (dim, hidden)}
        made = {f"{name}.weight": torch.randn(s) / s[1] ** 0.5 for name, s in shapes.items()}
        for name, width in [("norm", dim), ("to_out_norm", hidden)]:
            made[f"{name}.weight"] = 1 + torch.randn(width) / 4 if vectors else None
            made[f"{name}.bias"] = torch.randn(width) / 4 if vectors else None
        if vectors:
            made |= {f"{name}.bias": torch.randn(s[0]) / 2 for name, s in shapes.items()}
        self.weights = {
            name: None if w is None else w.to(device, weights or dtype) for name, w in made.items()
        }
        self.x, self.dy = torch.randn(2, *pairs, dim).to(device, dtype)
        self.mask = (torch.rand(pairs) < 0.8).to(device)

    def gradients(self, function=hone.trimul, dtype=None, **more):
        leaves = {
            name: tensor.detach().to(dtype or tensor.dtype).requires_grad_()
            for name, tensor in ({"x": self.x} | self.weights).items()
            if tensor is not None
        }
        weights = {name: leaves.get(name) for name in self.weights}
        y = function(leaves["x"], self.mask, weights, **self.form, **more)
        found = torch.autograd.grad(y, list(leaves.values()), self.dy.to(y.dtype))
        assert [each.dtype for each in found] == [each.dtype for each in leaves.values()]
        return dict(zip(leaves, found, strict=True))

    def errors(self, gradients):
        exact = self.gradients(plain, torch.float64)
        return {
            name: ((gradients[name] - wanted).norm() / wanted.norm()).nan_to_num(9).item()
            for name, wanted in exact.items()
        }

    def check(self, allowed, **more):
        errors = self.errors(self.gradients(**more))
        assert max(errors.values()) < allowed, errors


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


# The widths, the type of x, that of the weights, the gate, the accuracy and the error allowed. The
# first three run on the fused kernels.
FORMS = [
    (64, 64, torch.bfloat16, None, "after", "fast", 8e-3),
    (128, 64, torch.float32, None, "after", "fast", 8e-3),
    (64, 192, torch.bfloat16, torch.float32, "after", "fast", 8e-3),
    (24, 16, torch.float32, None, "after", "full", 1e-5),
    (24, 16, torch.float32, None, "before", "full", 1e-5),
    (24, 16, torch.bfloat16, None, "before", "fast", 8e-3),
    (16, 40, torch.float16, None, "after", "fast", 2e-3),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(len(FORMS)))
def test_sampled_forms_on_ragged_sizes(seed, device):
    draw = random.Random(seed)
    dim, hidden, dtype, weights, gate, accuracy, allowed = FORMS[seed]
    sizes = [(17,), (2, 9), (3, 1, 5)] if device == "cpu" else [(101,), (3, 70), (2, 2, 33)]
    residual = seed % 2 == 0
    for direction in ("outgoing", "incoming"):
        *samples, n = draw.choice(sizes)
        form = {"gate": gate, "direction": direction, "residual": residual}
        vectors = direction == "outgoing"
        case = Case((*samples, n, n), dim, hidden, dtype, device, weights, vectors, **form)
        case.mask = case.mask if vectors else None
        case.check(allowed, accuracy=accuracy)


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_is_no_worse_than_pytorchs_saved_or_recomputed(device):
    n = 13 if device == "cpu" else 200
    case = Case((n, n), 64, 64, torch.bfloat16, device, residual=True)
    theirs = max(case.errors(case.gradients(plain)).values())
    case.check(theirs)
    assert same(case.gradients(recompute=True), case.gradients(recompute=False))


@pytest.mark.parametrize("scale", [1e-9, 1e4])
def test_the_scale_of_the_loss_does_not_matter(scale):
    case = Case((7, 7), 64, 64, torch.bfloat16, residual=True)
    case.dy *= scale
    case.check(8e-3)


def test_padding_has_no_gradient_even_with_no_epsilon():
    Case((5, 5), 64, 64, torch.bfloat16, residual=True, eps=0.0).check(8e-3)


def test_a_sample_changes_no_others_gradient():
    case = Case((2, 7, 7), 64, 64, torch.bfloat16, residual=True)
    before = case.gradients()["x"]
    case.x[0, 3, 3, 3] = torch.nan
    after = case.gradients()["x"]
    assert torch.equal(before[1], after[1])
    assert after[0].isnan().any()


def test_only_what_was_asked_for_is_kept():
    case = Case((16, 16), 64, 64, torch.bfloat16, residual=True)

    def kept_bytes(**more):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.nbytes), id):
            hone.trimul(case.x.requires_grad_(), case.mask, case.weights, **case.form, **more)
        return sum(sizes)

    assert kept_bytes() - kept_bytes(recompute=True) == 3 * (case.x.nbytes + 4 * 64)
    assert kept_bytes(workspace_limit=1e9) == kept_bytes(recompute=True)


@pytest.mark.parametrize("device", DEVICES)
def test_compiled_and_checkpointed_calls_give_the_same_bits(device):
    case = Case((2, 7, 7), 64, 64, torch.bfloat16, device, residual=True)
    eager = case.gradients()
    backend = "aot_eager" if device == "cpu" else "inductor"
    compiled = torch.compile(hone.trimul, fullgraph=True, dynamic=True, backend=backend)
    assert same(eager, case.gradients(compiled))
    assert same(
        eager,
        case.gradients(lambda *a, **k: checkpoint(hone.trimul, *a, use_reentrant=False, **k)),
    )


@pytest.mark.gpu
@pytest.mark.parametrize(("width", "accuracy"), [(128, "fast"), (256, "fast"), (32, "full")])
def test_every_run_and_a_graph_give_the_same_bits(width, accuracy):
    case = Case((300, 300), width, width, torch.float32, "cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        first = case.gradients(accuracy=accuracy)
        assert all(same(first, case.gradients(accuracy=accuracy)) for _ in range(20))
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = case.gradients(accuracy=accuracy)
    graph.replay()
    assert same(first, captured)


def test_what_has_no_gradient_is_refused():
    case = Case((3, 3), 24, 16, torch.float32)
    x = case.x.requires_grad_()
    y = hone.trimul(x, case.mask, case.weights, gate="after", accuracy="full")
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(y.sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="mask requires a gradient"):
        hone.trimul(x, case.mask.float().requires_grad_(), case.weights, gate="after")
    with pytest.raises(ValueError, match="too coarse"):
        hone.trimul(x, None, case.weights, gate="after", accuracy="full", recompute=False)
    with pytest.raises(ValueError, match=r"weights\['out_gate.weight'\] must have the shape"):
        hone.trimul(x, None, case.weights, gate="before")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("pairs", [(0, 4, 4), (2, 0, 0)])
def test_an_empty_input_has_zero_gradients(pairs, dtype):
    case = Case(pairs, 16, 8, dtype)
    leaves = [each.requires_grad_() for each in (case.x.clone(), *case.weights.values())]
    y = hone.trimul(leaves[0], case.mask, case.weights, **case.form)
    for leaf, gradient in zip(leaves, torch.autograd.grad(y.sum(), leaves), strict=True):
        assert gradient.equal(torch.zeros_like(leaf))
