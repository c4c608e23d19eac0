import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import hone

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/kernels"


def test_the_tutorials_kernel(own_cache):
    kernel = hone.Kernel(EXAMPLES / "matmul.json")
    tuned = kernel.tune(m=40, n=50, k=30, device="host", evaluations=2, progress=False)
    assert [trial.status for trial in tuned.trials] == ["ok", "ok"]
    assert kernel.choice(m=40, n=50, k=30, device="host").origin == "tuned"
    a, b = (np.random.default_rng(0).random(shape, np.float32) for shape in [(33, 7), (7, 65)])
    kernel(c := np.empty((33, 65), np.float32), a, b)
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)
    kernel(regrouped := np.empty((3, 11, 65), np.float32), a, b.ravel(), n=65)
    np.testing.assert_array_equal(regrouped.reshape(c.shape), c)
    for shape in [(65, 7), (8, 65), (7, 66), (2, 7, 65), (5, 13, 7)]:
        with pytest.raises(ValueError, match=r"b must have the shape \(7, 65\)"):
            kernel(c, a, np.ones(shape, np.float32))


def test_the_tutorials_pipeline(command):
    q, k, v = np.random.default_rng(0).random((3, 2, 9, 8), np.float32)
    hone.Kernel(EXAMPLES / "attention.json")(out := np.empty_like(q), q, k, v, scale=2.0)
    weights = np.exp(2 * q @ k.swapaxes(1, 2))
    np.testing.assert_allclose(out, weights / weights.sum(-1, keepdims=True) @ v, rtol=1e-5)
    (report,) = command.json(f"compile {EXAMPLES / 'attention.json'} --arch sm_90a")["results"]
    assert [kernel["name"] for kernel in report["kernels"]] == ["softmax"]


def test_the_schema_takes_the_examples_and_not_a_misspelling(project):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads((ROOT / "docs/manifest.schema.json").read_text())
    for path in [project.path, *EXAMPLES.glob("*.json")]:
        jsonschema.validate(json.loads(path.read_text()), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(project.manifest | {"blocks": 1}, schema)


def test_calls(project):
    kernel = hone.Kernel(project.path)
    x, y = np.ones(300, np.float32), np.zeros(300, np.float32)
    kernel(y, x, a=5.0, n=len(x))
    kernel(y[1:], x=x[1:])
    kernel(y, x, 1, 2)
    kernel(y[:0], x[:0])
    assert y[:4].tolist() == [6, 8, 7, 7]
    for kind, message, arguments, keywords in [
        (ValueError, "x must have at least 300 elements", [y, x[1:]], {}),
        (TypeError, "y must be float32", [y.astype(float), x], {}),
        (TypeError, "no argument or field 'alpha'", [y, x], {"alpha": 1}),
        (TypeError, "x must be an array, and none is given", [y], {}),
        (ValueError, "overflows i32", [y, x], {"n": 2**31}),
    ]:
        with pytest.raises(kind, match=message):
            kernel(*arguments, **keywords)


def with_argument(index, **changes):
    def change(arguments):
        return [a | changes if at == index else a for at, a in enumerate(arguments)]

    return {"arguments": change}


@pytest.mark.parametrize(
    ("changes", "fragments"),
    [
        ({"constraint": []}, ["unknown key 'constraint'", "Did you mean 'constraints'"]),
        ({"block": ["BLOK"]}, ["block[0]", "Did you mean 'BLOCK'"]),
        ({"grid": ["n / (BLOCK - 128)"]}, ["grid[0]", "division by zero", "BLOCK=128"]),
        ({"grid": ["n ** 7"]}, ["grid[0]", "overflows"]),
        ({"constraints": ["BLOCK > 999"]}, ["constraints[0]", "the space is empty"]),
        ({"parameters": {"BLOCK": []}}, ["parameters.BLOCK", "empty"]),
        ({"parameters": {"BLOCK": ["1\n#error"]}}, ["parameters.BLOCK[0]", "a number or a name"]),
        ({"parameters": {"BLOCK": {"from": 1, "to": 10**9}}}, ["over 4096 values"]),
        ({"source": "scael.cu"}, ["source", "Did you mean 'scale.cu'"]),
        ({"kernel": "scael"}, ["kernel", "Did you mean 'scale'"]),
        ({"description": "x" * 2**20}, ["over the limit of 1.0 MiB"]),
        ({"suites": {"s": ["m=1"]}}, ["suites.s", "no field 'm'"]),
        (with_argument(0, role="result"), ["arguments[0].role", "Choose from: in, out"]),
        (with_argument(1, role="input"), ["arguments[1].role", "is written 'in'"]),
        (with_argument(0, role="in"), ["arguments", "none has the role out"]),
        (with_argument(1, type="f64"), ["arguments", "argument 2 (x) is an array of f64"]),
        (with_argument(3, type="f32"), ["arguments", "argument 4 (n) is a scalar of f32"]),
        ({"arguments": lambda all: all[:3]}, ["arguments", "scale has more parameters"]),
    ],
)
def test_a_mistake_names_the_file_and_the_key(command, project, changes, fragments):
    project.save(**{k: v(project.manifest[k]) if callable(v) else v for k, v in changes.items()})
    (message,) = command(f"compile {project} --arch sm_80", status=2).stderr.splitlines()
    for fragment in ["scale.json", *fragments]:
        assert fragment in message


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"block": [2048]}, "not 1 to 1024 threads"), ({"shared_bytes": 400000}, "400000 bytes")],
)
def test_compile_refuses_a_launch_that_no_gpu_could_run(command, project, changes, message):
    project.save(**changes)
    assert message in command(f"compile {project} --arch sm_90a", status=1).stderr


def test_a_manifest_reads_alike_however_it_was_saved(command, project):
    line = f"compile {project} --arch sm_80 --emit plan"
    plain = command(line).stdout
    text = project.path.read_text().replace('"role": "in"', '"Role": "IN"').replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        project.path.write_bytes(f"// mine\r\n{text}".encode(encoding))
        assert command(line).stdout == plain
    project.path.write_text(text.replace('"shape"', '"block": 1, "shape"'))
    assert "'block' is given twice" in command(line, status=2).stderr


def test_a_reference_kernel_and_data_from_a_file_catch_a_wrong_default(warm, project):
    with (project.folder / "scale.cu").open("a") as source:
        source.write("""
__global__ void clipped(float* y, const float* x, float a, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * (blockDim.x == 64 ? x[i] : fminf(x[i], 50));
}""")
    project.manifest["arguments"][1]["data"] = "x.npy"
    project.save(kernel="clipped", reference="scale")
    np.save(project.folder / "x.npy", np.asfortranarray(np.arange(60.0).reshape(6, 10)))
    (result,) = warm.json(f"tune {project} --device host --shape n=60")["results"]
    assert sorted(trial["status"] for trial in result["trials"]) == ["ok", "wrong", "wrong"]
    assert result["config"] == {"BLOCK": 64}
    message = warm(f"tune {project} --device host --shape n=61", status=2).stderr
    assert "arguments[1].data" in message
    assert "has 60 elements, and this shape needs 61" in message


def test_a_vast_space_is_searched_without_being_listed(warm, project):
    extra = {f"P{i}": {"from": 0, "to": 9} for i in range(12)}
    project.save(parameters={"BLOCK": [32, 64]} | extra, constraints=["P0 + P11 > 16"])
    (result,) = warm.json(f"tune {project} --device host --shape n=9 --evaluations 8")["results"]
    assert [t["config"]["P0"] + t["config"]["P11"] > 16 for t in result["trials"]] == [True] * 8


def test_moving_keeps_everything_and_an_edit_is_checked_again(warm, project, tmp_path):
    def bench(path):
        (result,) = warm.json(f"bench {path} --device host --shape n=100")["results"]
        return result["origin"], result["compiles"]

    # The results came from a copy in another folder.
    assert bench(project) == ("tuned", 0)
    warm(f"tune {project} --device host --shape n=100")
    (project.folder / "one.h").write_text("constexpr int kFactor = 2;")
    namesake = shutil.copytree(project.folder, tmp_path / "namesake") / "scale.json"
    assert bench(project) == ("default", 1)
    assert bench(namesake)[0] == "default"
    assert (
        "source files have changed"
        in warm(f"cache explain {project} --device host --shape n=100").stdout
    )

    (renewed,) = warm.json("tune --stale --device host")["results"]
    assert renewed["shape"] == {"n": 100}
    assert bench(project) == ("tuned", 0)
    assert warm.json("tune --stale --device host")["results"] == []


def test_a_compile_that_never_ends_times_out_and_leaves_no_process(warm, project, tmp_path):
    (project.folder / "one.h").write_text("""
template <int kDepth, long kPath>
struct Tree : Tree<kDepth - 1, 2 * kPath>, Tree<kDepth - 1, 2 * kPath + 1> {};
template <long kPath> struct Tree<0, kPath> {};
constexpr int kFactor = sizeof(Tree<BLOCK == 32 ? 50 : 0, 1>) > 0;""")
    project.save(parameters={"BLOCK": [64, 32]})
    line = f"tune {project} --device host --shape n=9 --timeout 2s"
    (result,) = warm.json(line, TMPDIR=str(tmp_path))["results"]
    assert [trial["status"] for trial in result["trials"]] == ["ok", "timeout"]
    assert not [p for p in Path("/proc").glob("[0-9]*") if str(tmp_path) in command_line_of(p)]


def command_line_of(process):
    try:
        return (process / "cmdline").read_text(errors="replace")
    except OSError:
        return ""
