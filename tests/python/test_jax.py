"""The ops and users' kernels under jit and vmap."""

import inspect
import subprocess
import sys
import textwrap

import jax
import jax.export
import jax.numpy as jnp
import numpy as np
import pytest

import hone
import own_kernel
import rwkv7_reference
import trimul_reference
from own_kernel import N, X, Y, array, elementwise, scalar

OPERATORS = sorted({*hone.rwkv7.__all__} - {"Model", "State", "sample"})
SHARED = ("x_", "k_", "a0", "v0", "r_k", "weight", "bias", "key", "value", "vec")


def normal(*shape, seed=0):
    return jnp.asarray(np.random.default_rng(seed).standard_normal(shape), jnp.float32)


def assert_same(actual, wanted):
    actual, wanted = jax.tree.leaves(actual), jax.tree.leaves(wanted)
    assert len(actual) == len(wanted)
    for ours, theirs in zip(actual, wanted, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def looped(function, *arrays):
    """What vmap should give."""
    results = [function(*each) for each in zip(*arrays, strict=True)]
    return jax.tree.map(lambda *parts: np.stack(parts), *results)


def loops(function, *arguments):
    return "stablehlo.while" in jax.jit(function).lower(*arguments).as_text()


@pytest.mark.usefixtures("jax_device")
class TestShippedOps:
    @pytest.mark.parametrize("mode", ["reduced", "complete", "r"])
    def test_qr(self, mode):
        a = normal(2, 7, 4)
        factors = jax.jit(lambda a: hone.qr(a, mode))(a)
        assert factors._fields == ("Q", "R")
        assert_same(factors, hone.qr(a, mode))

    def test_geqrf_and_orgqr(self):
        a = normal(2, 7, 4)
        assert_same(jax.jit(lambda a: hone.orgqr(*hone.geqrf(a)))(a), hone.orgqr(*hone.geqrf(a)))
        assert_same(hone.geqrf(a, in_place=True), hone.geqrf(a))
        assert_same(a, normal(2, 7, 4))

    def test_a_list_of_matrices(self):
        matrices = [normal(7, 4), normal(4, 4), normal(7, 4, seed=1)]
        assert_same(jax.jit(hone.qr)(matrices), hone.qr(matrices))

    def test_qr_in_fp64(self):
        with jax.enable_x64():
            a = normal(7, 4).astype("float64")
            q, r = jax.jit(hone.qr)(a)
            assert abs(q @ r - a).max() < 1e-14

    def test_the_other_pair_layers(self):
        shapes = {"pair_bias": (2, 32), "up": (64, 32), "down": (32, 64)}
        shapes |= dict.fromkeys(["query", "key", "value", "gate", "to_out"], (32, 32))
        weights = {
            f"{name}.weight": normal(*shape, seed=len(name)) / 6 for name, shape in shapes.items()
        }
        mlp = {name: weights.pop(name) for name in ("up.weight", "down.weight")}

        def block(x):
            x = hone.triangle_attention_update(
                x, None, weights | {"norm.weight": None}, residual=True
            )
            x = hone.transition(x, mlp | {"norm.weight": None}, residual=True)
            return hone.triangle_attention(*[x[:, None]] * 3, x[None, None, ..., 0])

        xs = normal(2, 5, 5, 32)
        assert not loops(jax.vmap(block), xs)
        np.testing.assert_allclose(jax.vmap(block)(xs), looped(block, xs), atol=1e-2)

    def test_what_xla_would_store_otherwise(self):
        a = normal(4, 2, 7)
        assert_same(jax.jit(lambda a: hone.qr(a.T[:, 0]))(a), hone.qr(a.T[:, 0]))

    def test_denormals_are_not_flushed(self):
        a = jnp.asarray(np.asarray(normal(7, 4)) * np.float32(1e-39))
        r = np.asarray(jax.jit(hone.qr)(a).R)
        assert np.count_nonzero(r) == 10
        assert_same(r, hone.qr(a).R)

    @pytest.mark.parametrize("shape", [(0, 7, 4), (2, 7, 0)])
    def test_empty_arrays(self, shape):
        a = jnp.zeros(shape)
        assert_same(jax.jit(hone.qr)(a), hone.qr(a))
        assert_same(jax.vmap(hone.qr)(a), hone.qr(a))

    def test_trimul(self):
        x, mask, weights = trimul_reference.inputs()
        y = jax.jit(hone.trimul)(x, mask, weights)
        trimul_reference.assert_right(np.asarray(y), x, mask, weights)
        assert_same(jax.jit(lambda x: hone.trimul(x, mask, weights))(x), y)
        assert_same(jax.jit(lambda w: hone.trimul(x, mask, hone.pack_trimul(w)))(weights), y)
        packed = hone.pack_trimul(jax.tree.map(jnp.asarray, weights))
        assert_same(jax.jit(hone.trimul)(x, mask, packed), y)

    @pytest.mark.parametrize("name", OPERATORS)
    def test_rwkv7_returns_its_states(self, name):
        formula, operator = getattr(rwkv7_reference, name), getattr(hone.rwkv7, name)
        names = list(inspect.signature(formula).parameters)
        given = dict(zip(names, rwkv7_reference.inputs(names), strict=True))
        placed = jax.tree.map(jnp.array, given)
        wide = {name: each.astype(np.float64) for name, each in given.items()}
        exact = jax.tree.leaves(formula(**wide)) + [wide[each] for each in names if "state" in each]
        results = jax.jit(operator)(**placed)
        for actual, wanted in zip(jax.tree.leaves(results), exact, strict=True):
            rwkv7_reference.assert_accurate(np.asarray(actual), wanted, 4)
        assert_same(placed, given)

        own = {name: jnp.stack([each, -each]) for name, each in placed.items()}
        own = {name: each for name, each in own.items() if not name.startswith(SHARED)}

        def mapped(own):
            return jax.vmap(lambda own: operator(**placed | own))(own)

        assert not loops(mapped, own)
        for actual, wanted in zip(jax.tree.leaves(mapped(own)), exact, strict=True):
            rwkv7_reference.assert_accurate(np.asarray(actual[0]), wanted, 4)

    def test_sampling_in_a_scan(self):
        logits, seeds = normal(3, 50), np.array([5, -6, 7], np.int32)

        def step(_, position):
            return None, hone.rwkv7.sample(logits, seeds, position=position)

        _, ids = jax.lax.scan(step, None, jnp.arange(4))
        wanted = [hone.rwkv7.sample(np.asarray(logits), seeds, position=at) for at in range(4)]
        assert ids.tolist() == np.stack(wanted).tolist()
        assert len(np.unique(ids)) > 3

    def test_a_holder_of_an_array(self):
        class Param:
            def __init__(self, value):
                self.value = value

            def __jax_array__(self):
                return self.value

        a = normal(2, 7, 4)
        assert_same(hone.qr(Param(a)), hone.qr(a))
        assert_same(jax.jit(lambda a: hone.qr(Param(a)))(a), hone.qr(a))

    def test_a_scalar_array_outside_jit(self):
        logits, seeds = normal(3, 50), jnp.array([5, -6, 7])
        ids = hone.rwkv7.sample(logits, seeds, position=jnp.int32(3))
        assert_same(ids, hone.rwkv7.sample(logits, seeds, position=3))

    @pytest.mark.parametrize("mode", ["reduced", "r"])
    def test_vmap_makes_one_batch(self, mode):
        def factor(a):
            return hone.qr(a, mode)

        a = normal(3, 7, 2, 4)
        twice = jax.vmap(jax.vmap(factor, 1))
        assert not loops(twice, a)
        assert_same(twice(a), looped(lambda a: looped(factor, a.swapaxes(0, 1)), a))

    def test_vmap_repeats_what_it_does_not_map(self):
        x, mask, weights = trimul_reference.inputs()
        masks = np.stack([mask, ~mask, mask])
        mapped = jax.vmap(lambda mask: hone.trimul(x, mask, weights))
        assert not loops(mapped, masks)
        trimul_reference.assert_right(np.asarray(mapped(masks)), np.stack([x] * 3), masks, weights)

    def test_vmap_loops_over_weights(self):
        x, mask, weights = trimul_reference.inputs()
        others = trimul_reference.inputs(seed=1)[2]
        both = jax.tree.map(lambda *each: np.stack(each), weights, others)
        ys = np.asarray(jax.vmap(lambda weights: hone.trimul(x, mask, weights))(both))
        trimul_reference.assert_right(ys[0], x, mask, weights)
        trimul_reference.assert_right(ys[1], x, mask, others)


@pytest.mark.usefixtures("jax_device")
class TestOwnKernels:
    def test_it_returns_what_it_writes(self, project):
        kernel, y, x = hone.Kernel(project.path), jnp.ones(70), jnp.arange(70.0)
        assert_same(kernel(y, x), 1 + 2 * x)
        assert_same(jax.jit(lambda y: kernel(y, x, a=3) + y)(y), 2 + 3 * x)
        assert_same(y, np.ones(70, np.float32))

    def test_one_array_in_two_places(self, project):
        kernel, x = hone.Kernel(project.path), jnp.arange(70.0)
        assert_same(jax.jit(lambda x: kernel(*[x + 1] * 2))(x), 3 * (x + 1))
        assert_same(jax.jit(lambda x: kernel(x, x), donate_argnums=0)(x + 1), 3 * (x + 1))

    def test_traced_and_mapped_scalars(self, project):
        kernel, y, x = hone.Kernel(project.path), jnp.ones(70), jnp.arange(70.0)
        assert_same(jax.jit(kernel)(y, x, 5), 1 + 5 * x)
        factors = jnp.array([2.0, -1.0])
        assert_same(jax.vmap(kernel, (None, None, 0))(y, x, factors), 1 + factors[:, None] * x)
        with pytest.raises(TypeError, match=r"n goes with the shape.*static_argnums"):
            jax.jit(kernel)(y, x, n=70)
        with pytest.raises(TypeError, match=r"a must be a real number, but is float32\[2\]"):
            kernel(y, x, factors)

    @pytest.mark.parametrize(
        ("kind", "declared", "fits", "too_much"),
        [
            ("u8", "unsigned char", 200, 300),
            ("u32", "unsigned", 7, -1),
            ("bool", "bool", True, 2),
            ("f64", "double", 0.5, None),
        ],
    )
    def test_a_traced_scalar_never_wraps(self, tmp_path, kind, declared, fits, too_much):
        source = elementwise("y[i] = a;", more=f", {declared} a")
        kernel = hone.Kernel(
            own_kernel.write(tmp_path, source, arguments=[Y, X, N, scalar("a", 1, kind)])
        )
        filled = jax.jit(lambda a: kernel(jnp.ones(2), jnp.ones(2), a=a))
        if too_much is not None:
            with pytest.raises(jax.errors.JaxRuntimeError, match=f"a .*is {too_much}"):
                filled(too_much).block_until_ready()
        assert filled(fits).tolist() == [fits, fits]

    def test_outputs_need_only_a_type(self, tmp_path):
        source = elementwise("y[i] = x[i] + by; z[i] = i;", more=", int* z, long long by")
        arguments = [Y, X, N, array("z", "out", "i32"), scalar("by", 0, "i64")]
        kernel = hone.Kernel(own_kernel.write(tmp_path, source, arguments=arguments))
        x = jnp.arange(40.0)
        y, z = (jax.ShapeDtypeStruct(x.shape, dtype) for dtype in ("float32", "int32"))

        def shifted(x, by):
            return kernel(y, x, z=z, by=by)

        assert_same(jax.jit(shifted)(x, -3), (x - 3, jnp.arange(40)))
        assert_same(jax.vmap(shifted, (0, None))(jnp.stack([x, -x]), 1)[0], jnp.stack([x, -x]) + 1)

    def test_what_it_does_not_write_stays(self, tmp_path):
        kernel = hone.Kernel(own_kernel.write(tmp_path, elementwise("y[i] = x[i];")))
        assert jax.jit(lambda y, x: kernel(y, x, n=2))(jnp.ones(4), jnp.zeros(4)).tolist() == [
            0,
            0,
            1,
            1,
        ]

    def test_the_rest_of_a_new_output_is_zero(self, tmp_path):
        kernel = hone.Kernel(own_kernel.write(tmp_path, elementwise("y[i] = x[i];")))

        def start_of(x):
            return kernel(jax.ShapeDtypeStruct(x.shape, x.dtype), x, n=2)

        x = normal(3, 70)
        wanted = x.at[:, 2:].set(0)
        assert_same(jax.jit(jax.vmap(start_of))(x), wanted)
        assert_same(looped(start_of, x), wanted)

    @pytest.mark.alone
    @pytest.mark.usefixtures("own_cache")
    @pytest.mark.parametrize("out", ["array", "type"])
    def test_tuning_on_the_arguments_of_a_call(self, tmp_path, out):
        source = elementwise("y[i] = BUG ? 1 : by * x[i];", more=", float by")
        keys = {"arguments": [Y, X, N, scalar("by", 1, "f32")], "parameters": {"BUG": [0, 1]}}
        kernel, x = hone.Kernel(own_kernel.write(tmp_path, source, **keys)), normal(40)
        y = x if out == "array" else jax.ShapeDtypeStruct(x.shape, x.dtype)
        result = kernel.tune(
            y, x, by=jnp.float32(3), reference=lambda x: 3 * x, evaluations=2, progress=False
        )
        assert [trial.status for trial in result.trials] == ["ok", "wrong"]
        assert_same(x, normal(40))

    def test_64_bits_are_never_dropped(self, tmp_path):
        source = elementwise("y[i] = (1LL << 40) + i;", y="long long")
        arguments = [array("y", "out", "i64"), X, N]
        kernel = hone.Kernel(own_kernel.write(tmp_path, source, arguments=arguments))
        with pytest.raises(TypeError, match=r"y must be int64, .* jax_enable_x64"):
            kernel(jax.ShapeDtypeStruct([2], "int64"), jnp.ones(2))

    def test_a_narrowed_input_is_explained(self, tmp_path):
        source = elementwise("y[i] = x[i];").replace("const float*", "const double*")
        arguments = [Y, array("x", "in", "f64"), N]
        kernel = hone.Kernel(own_kernel.write(tmp_path, source, arguments=arguments))
        with pytest.raises(TypeError, match=r"x must be float64, .* jax_enable_x64"):
            kernel(jnp.ones(2), np.ones(2))

    def test_a_traced_kernel_outlives_an_edit(self, project):
        kernel, x = hone.Kernel(project.path), jnp.arange(70.0)
        (project.folder / "one.h").write_text("constexpr int kFactor = 10;\n")
        assert_same(jax.jit(kernel)(x, x), 3 * x)
        assert_same(jax.jit(hone.Kernel(project.path))(x, x), 21 * x)

    def test_a_compile_error_reaches_the_caller(self, tmp_path):
        kernel = hone.Kernel(own_kernel.write(tmp_path, elementwise("y[i] = misspelt;")))
        with pytest.raises(jax.errors.JaxRuntimeError, match="misspelt"):
            jax.jit(kernel)(jnp.ones(4), jnp.ones(4)).block_until_ready()


@pytest.mark.usefixtures("own_cache")
def test_pins_and_later_tunings_choose_the_config(tmp_path):
    # Configs differ only past the sizes that a tuning checks.
    body = f"{own_kernel.DAWDLE} y[i] = x[i] == 12345 ? SLOW : x[i];"
    kernel = hone.Kernel(own_kernel.write(tmp_path, elementwise(body), parameters={"SLOW": [1, 0]}))
    x = jax.device_put(np.full(2000, 12345, np.float32), jax.devices("cpu")[0])
    jitted = jax.jit(kernel)
    assert jitted(x, x)[0] == 1
    with hone.pinned(kernel, SLOW=0):
        assert jax.jit(lambda x: kernel(x, x))(x)[0] == 0
    assert own_kernel.tune(kernel.path, n=2000).config == {"SLOW": 0}
    assert jitted(x, x)[0] == 0


def test_mistakes_are_named_when_the_call_is_traced():
    with pytest.raises(TypeError, match="a must be float32 or float64, but is int32"):
        jax.eval_shape(hone.qr, jnp.ones((3, 3), "int32"))
    with pytest.raises(ValueError, match=r"a must have the shape \[\.\.\., m, n\], but has \(3,\)"):
        jax.vmap(hone.qr)(jnp.ones((3, 3)))
    with pytest.raises(TypeError, match="vec must be a JAX or NumPy array, but is list"):
        jax.eval_shape(lambda x: hone.rwkv7.add_vec(x, [1.0]), jnp.ones(1, "float16"))
    with pytest.raises(ValueError, match="seeds has values past 32 bits"):
        jax.eval_shape(lambda rows: hone.rwkv7.sample(rows, np.array([1 << 40])), jnp.ones((1, 4)))
    shape = jax.export.symbolic_shape("b, 3, 3")
    with pytest.raises(TypeError, match="a must have a fixed shape"):
        jax.eval_shape(hone.qr, jax.ShapeDtypeStruct(shape, "float32"))


def test_an_output_type_must_have_a_fixed_shape(tmp_path):
    kernel = hone.Kernel(own_kernel.write(tmp_path, elementwise("y[i] = x[i];")))
    y = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b"), "float32")
    with pytest.raises(TypeError, match="y must have a fixed shape"):
        kernel(y, jnp.ones(4))


def test_a_donated_array_is_named():
    a = normal(7, 4)
    jax.jit(jnp.negative, donate_argnums=0)(a)
    with pytest.raises(ValueError, match="a has been deleted"):
        hone.qr(a)


def test_a_large_call_with_no_gpu_warns(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    with pytest.warns(RuntimeWarning, match="a is on the CPU"):
        jax.eval_shape(hone.qr, jax.ShapeDtypeStruct((8192, 8192), "float32"))


def in_a_new_process(script, *arguments):
    lines = ["import os", "os.environ['JAX_PLATFORMS'] = 'cpu'", textwrap.dedent(script)]
    command = [sys.executable, "-c", "\n".join(lines), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_exported_program_runs_in_another_process(project, tmp_path):
    kernel, x = hone.Kernel(project.path), np.arange(3, dtype=np.float32)
    allowed = [jax.export.DisabledSafetyCheck.custom_call("hone")]
    exported = jax.export.export(jax.jit(kernel), platforms=["cpu"], disabled_checks=allowed)(x, x)
    (tmp_path / "program").write_bytes(exported.serialize())
    script = """
        import sys, jax, hone.jax_ops
        x = jax.numpy.arange(3.0)
        try:
            print(jax.export.deserialize(open(sys.argv[1], "rb").read()).call(x, x).tolist())
        except jax.errors.JaxRuntimeError as error:
            print(error)
    """
    assert in_a_new_process(script, tmp_path / "program") == "[0.0, 3.0, 6.0]\n"
    (project.folder / "one.h").write_text("constexpr int kFactor = 10;\n")
    assert "has changed since it was traced" in in_a_new_process(script, tmp_path / "program")


def test_a_result_is_on_the_device_of_its_argument():
    script = """
        import jax, hone
        jax.config.update("jax_num_cpu_devices", 2)
        a = jax.device_put(jax.numpy.eye(7, 4), jax.devices()[1])
        print([each.device.id for each in hone.qr(a)])
        print((hone.qr(jax.numpy.eye(7, 4)).Q + a).device.id)
    """
    assert in_a_new_process(script) == "[1, 1]\n1\n"


def test_on_several_devices(request):
    """Gradients of the weights must be summed over the shards, and only once."""
    script = """
        import sys, jax, numpy as np, hone
        jax.config.update("jax_num_cpu_devices", 2)
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        sys.path.insert(0, sys.argv[1])
        from trimul_reference import inputs

        x, mask, weights = inputs()
        mesh = Mesh(jax.devices(), "data")

        def update(x, mask, weights):
            return hone.trimul(x, mask, weights, accuracy="full")

        def gradients(update, x):
            loss = lambda x, weights: (update(x, mask, weights) ** 2).sum()
            return jax.tree.leaves(jax.jit(jax.grad(loss, (0, 1)))(x, weights))

        specs = {"in_specs": (P("data"), P("data"), P()), "out_specs": P("data")}
        sharded = jax.device_put(x, NamedSharding(mesh, P("data")))
        for function in (update, jax.shard_map(update, mesh=mesh, **specs)):
            for ours, wanted in zip(gradients(function, sharded), gradients(update, x)):
                print(np.linalg.norm(ours - wanted) / np.linalg.norm(wanted))
        print(abs(update(sharded, mask, weights) - update(x, mask, weights)).max())
        wanted = gradients(update, x)[0]
        with jax.set_mesh(jax.make_mesh([2], ["data"], (jax.sharding.AxisType.Explicit,))):
            ours = gradients(update, jax.device_put(x, P("data")))[0]
        print(np.abs(np.asarray(ours) - np.asarray(wanted)).max())
    """
    errors = [float(line) for line in in_a_new_process(script, request.path.parent).split()]
    assert len(errors) == 24
    assert max(errors) < 1e-5
