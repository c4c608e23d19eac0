"""What holds for every op, because all go through one binder."""

import ast
import inspect
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from nanobind.stubgen import StubGen

import hone
import hone.torch_ops
import pair_reference
import rwkv7_reference
from hone import _eager
from trimul_reference import converted, inputs

OPERATORS = sorted({*hone.rwkv7.__all__} - {"Model", "State", "sample"})
TRIMUL = {"direction": "incoming", "accuracy": "fast", "gate": "before", "residual": "no"}
TRIMUL |= {"workspace": 0}


def pair_examples():
    named, auto = pair_reference.names_in_the_manual(), {"precision": "auto"}
    heads = [named[name].bfloat16() for name in ("q", "k", "v", "bias")]
    yield "triangle_attention", (*heads, torch.ones(1, 5, 1, 1, 5, dtype=torch.bool), 0.0), auto
    update = {"node": "ending", "transpose_bias": "no", "workspace": 0}
    for name, weights, options in [
        ("triangle_attention_update", named["attention_weights"], update),
        ("transition", named["transition_weights"], {"activation": "swiglu"}),
    ]:
        arrays = map(weights.get, _eager.BUILT_IN[name].arguments[2:-1])
        yield name, (named["x"], named["mask"], *arrays, 1e-5), options | auto | {"residual": "no"}


def examples():
    """Arguments and options for each of the signatures that PyTorch knows."""
    x, mask, weights = converted(torch.tensor, *inputs(n=3))
    names = _eager.BUILT_IN["trimul"].arguments[2:-1]
    packed = hone.pack_trimul(weights)
    a, full = torch.randn(2, 3, 5, 4), {"accuracy": "full"}
    yield "trimul", (x, mask, *map(weights.get, names), 1e-5), TRIMUL
    yield "trimul_packed", (x, None, packed.data), TRIMUL | {"hidden": packed.hidden}
    plain, training = (x, mask, *map(weights.get, names), 1e-5), dict(list(TRIMUL.items())[:4])
    yield "trimul_saving", plain, training
    yield "trimul_backward", (*plain, x.cos()), training
    _, *saved = _eager.run(_eager.BUILT_IN["trimul_saving"], plain, training).outputs
    yield "trimul_backward_saved", (*plain, x.cos(), *saved), training
    yield from pair_examples()
    yield "geqrf", (a.mT,), full
    yield "geqrf_", (a.clone(),), full
    yield "orgqr", (a, torch.ones(2, 3, 2)), full
    for mode in ("reduced", "complete", "r"):
        yield "qr", (a,), full | {"mode": mode}
    for name in OPERATORS:
        function = _eager.BUILT_IN[f"rwkv7.{name}"]
        arrays = rwkv7_reference.inputs(
            inspect.signature(getattr(rwkv7_reference, name)).parameters
        )
        arrays += [None] * (len(function.arguments) - len(arrays))
        tensors = tuple(None if array is None else torch.tensor(array) for array in arrays)
        yield function.name, tensors, dict.fromkeys(function.signature.options, 0.12)


@pytest.fixture
def long_way(monkeypatch):
    """Grows by one with each call that goes through the binder."""
    calls, run = [], _eager.run
    monkeypatch.setattr(_eager, "run", lambda *given: calls.append(1) or run(*given))
    hone.refresh()
    return calls


@pytest.mark.parametrize("name", OPERATORS)
def test_a_wrapper_has_the_declared_names(name):
    function = _eager.BUILT_IN[f"rwkv7.{name}"]
    parameters = inspect.signature(getattr(hone.rwkv7, name)).parameters
    assert list(parameters) == [*function.arguments, *function.signature.options]


def test_each_custom_op_agrees_with_its_schema_and_its_fake():
    seen = set()
    for name, arguments, options in examples():
        op = getattr(torch.ops.hone, name.replace(".", "_"))
        torch.library.opcheck(op, arguments, options, test_utils=("test_schema", "test_faketensor"))
        seen.add(name)
    assert seen == {name for name, each in _eager.BUILT_IN.items() if each.is_traced}


def test_each_op_is_bound_once_and_then_repeats_itself(long_way):
    for name, arguments, options in list(examples()):
        long_way.clear()
        runs = []
        for _ in range(3):
            copies = [each.clone() if torch.is_tensor(each) else each for each in arguments]
            outputs = hone._calls.call(name, *copies, **options)
            runs.append([*outputs, *filter(torch.is_tensor, copies)])
        assert len(long_way) == 1, name
        torch.testing.assert_close(runs[2], runs[0], rtol=0, atol=0, check_stride=True)


def test_a_kernels_scalars_change_without_another_binding(project, long_way):
    kernel = hone.Kernel(project.path)
    x, y = torch.ones(300), torch.zeros(300)
    for a in (1.0, 10, True, 100.0):
        kernel(y, x, a=a)
    assert (len(long_way), y[0].item()) == (1, 112)
    # This one decides the shape.
    kernel(y, x, n=2, a=1.0)
    kernel(y, x, n=1, a=1.0)
    assert y[:3].tolist() == [114, 113, 112]
    with pytest.raises(ValueError, match="overflows f32"):
        kernel(y, x, a=1e300)
    with pytest.raises(TypeError, match="must be an integer"):
        kernel(y, x, n=1.0, a=1.0)


def test_symbolic_sizes_reach_the_outputs():
    def work(a, act, value):
        return hone.qr(a), hone.qr(a, "complete"), hone.rwkv7.cmix_down(act, value)

    compiled = torch.compile(work, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for batch, m, n, ffn in [(2, 5, 3, 16), (4, 6, 7, 24)]:
            act, value = torch.rand(batch, m, ffn).half(), torch.rand(ffn, 64).half()
            given = torch.randn(batch, m, n), act, value
            torch.testing.assert_close(compiled(*given), work(*given))


def test_meta_tensors_are_checked_too():
    x = torch.empty(2, 3, 64, dtype=torch.float16, device="meta")
    assert hone.rwkv7.add_vec(x, x[0, 0]).shape == x.shape
    with pytest.raises(ValueError, match="vec must have 64 elements, but has 192"):
        hone.rwkv7.add_vec(x, x[0])


@pytest.mark.parametrize("shape", [(), (5,), (3, 5), (2, 1, 2, 5), (0, 5), (2, 0)])
def test_any_leading_axes(shape):
    x = np.full(shape, 3, np.float16)
    np.testing.assert_array_equal(hone.rwkv7.relu_square(x), x * x, strict=True)


def test_an_option_of_the_wrong_type():
    with pytest.raises(TypeError, match="accuracy must be full or fast, but is 3"):
        hone.qr(np.ones((2, 2), np.float32), accuracy=3)


def test_any_view_gives_what_its_copy_gives(long_way):
    """Views of one shape but other strides and offsets must not share a shortcut."""
    draw = random.Random(0)
    whole = torch.randn(200, generator=torch.Generator().manual_seed(0))
    for _ in range(60):
        inner = draw.choice([(2, 1), (1, 2), (3, 1), (1, 3), (4, 2)])
        strides = (draw.choice([18, 40]), draw.choice([4, 9]), *inner)
        view = whole.as_strided((2, 2, 2, 2), strides, draw.randrange(2))
        expected = np.linalg.qr(view.numpy(), "r")
        np.testing.assert_allclose(hone.qr(view, "r").R, expected, atol=1e-5)
    assert len(long_way) < 60


@pytest.mark.parametrize(
    ("name", "shapes", "dtype", "options", "fields"),
    [
        ("orgqr", [(2, 3, 5), (2, 3)], "float32", {}, {"batch": 2, "m": 3, "n": 5, "dtype": "f32"}),
        (
            "orgqr",
            [(3, 5), (2,)],
            "float64",
            {},
            {"batch": 1, "m": 3, "n": 5, "k": 2, "dtype": "f64"},
        ),
        (
            "rwkv7.cmix_down",
            [(2, 3, 5, 8), (8, 64)],
            "bfloat16",
            {"density": 0.5},
            {"batch": 6, "tokens": 5, "ffn": 8, "channels": 64, "dtype": "bf16", "density": 0.5},
        ),
        (
            "rwkv7.wkv",
            [(2, 3, 64)] * 6 + [(2, 1, 64, 64)],
            "float16",
            {},
            {"batch": 2, "tokens": 3, "channels": 64, "dtype": "f16", "state": "half"},
        ),
    ],
)
def test_the_problem_of_a_call_is_the_one_that_users_tune(name, shapes, dtype, options, fields):
    views = [hone._core.ArrayView(0, dtype, shape, None) for shape in shapes]
    assert _eager.BUILT_IN[name].signature.bind(views, options, ()).fields == fields


@pytest.mark.parametrize("module", [hone._core, hone.rwkv7._native], ids=lambda each: each.__name__)
def test_the_stubs_are_those_of_the_bindings(module):
    """scripts/stubs writes them."""

    def definitions(text):
        body = ast.parse(text).body
        return [ast.dump(node) for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)]

    generator = StubGen(module, include_docstrings=False)
    generator.put(module)
    stub = Path(module.__file__).with_name(module.__name__.rpartition(".")[2] + ".pyi")
    assert definitions(stub.read_text()) == definitions(generator.get())
