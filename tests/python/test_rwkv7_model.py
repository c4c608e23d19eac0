import functools
import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hone
from rwkv7_model_reference import VOCABULARY, checkpoint, exact_logits, safetensors

ROOT = Path(__file__).parents[2]
TINY = ROOT.parent / "shared/data/rwkv7-tiny"
WEIGHTS = checkpoint()
PROMPT = [3, 41, 0, 49, 17, 17, 8]
SAVED_STATE = ROOT / "tests/fixtures/rwkv7-state-v1.npy"


@functools.cache
def loaded(device):
    return hone.rwkv7.Model(WEIGHTS, device=device)


@functools.cache
def has_gpu():
    command = [sys.executable, "-m", "hone", "devices", "--json"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return any(each["id"] != "host" for each in found["devices"])


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not has_gpu():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture
def model(device):
    return loaded(device)


def assert_close(logits, exact, tolerance=1e-2):
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits, exact, atol=tolerance, rtol=0, equal_nan=False)


@pytest.mark.skipif(not TINY.exists(), reason="needs the tiny checkpoint")
def test_the_tiny_checkpoint(model):
    expected = json.loads((TINY / "expected.json").read_text())
    tiny = hone.rwkv7.Model(TINY / "model.safetensors", device=model.device)
    assert_close(tiny.forward([expected["tokens"]], tiny.state(1))[0], expected["last_logits"])


def test_at_once_in_pieces_and_one_by_one(model):
    exact = exact_logits(WEIGHTS, PROMPT)
    assert_close(model.forward(np.array([PROMPT]), model.state(1), all_logits=True)[0], exact)
    for ends in ([3, 7], range(1, 8)):
        state, start = model.state(1), 0
        for end in ends:
            assert_close(model.forward([PROMPT[start:end]], state)[0], exact[end - 1])
            start = end


def test_sequences_of_any_lengths_keep_to_their_slots(model):
    sequences = [PROMPT[:2], [5], PROMPT[3:]]
    state = model.state(5)
    logits = model.forward(sequences, state, slots=[4, 0, 2], all_logits=True)
    assert_close(logits, np.concatenate([exact_logits(WEIGHTS, each) for each in sequences]))
    assert not state.save(1).any()
    logits = model.forward([9, 1, 2], state, lengths=[1, 2], slots=[2, 4])
    assert_close(logits[0], exact_logits(WEIGHTS, [*PROMPT[3:], 9])[-1])
    assert_close(logits[1], exact_logits(WEIGHTS, [*PROMPT[:2], 1, 2])[-1])


def test_a_spoilt_neighbour_changes_nothing(model):
    state = model.state(2)
    sound = model.forward([[1, 2], [3, 4]], state.copy())
    state.load(0, np.full(state.slot_shape, np.nan))
    logits = model.forward([[7, 7], [3, 4]], state)
    assert np.isnan(logits[0]).all()
    assert np.array_equal(logits[1], sound[1])


def test_states_are_copied_saved_and_reset(model):
    state = model.state(3)
    first = model.forward([[1], [2], [3]], state)
    state.copy_slot(1, state, 0)
    other = model.state(1)
    other.load(0, state.save(0))
    state.reset(2)
    logits = model.forward([[4], [4], [3]], state)
    assert np.array_equal(logits[0], logits[1])
    assert np.array_equal(logits[2], first[2])
    assert_close(model.forward([[4]], other)[0], exact_logits(WEIGHTS, [1, 4])[-1])


def test_a_state_that_the_first_release_saved_still_loads(model):
    """It has seen PROMPT[:4], in fp16 so that the file is small."""
    saved, state = np.load(SAVED_STATE), model.state(1)
    model.forward([PROMPT[:4]], state)
    np.testing.assert_allclose(state.save(0), saved, atol=2e-2, rtol=1e-2)
    state.load(0, saved)
    assert np.array_equal(state.save(0), saved)
    assert_close(model.forward([PROMPT[4:]], state)[0], exact_logits(WEIGHTS, PROMPT)[-1])


@pytest.mark.parametrize(
    ("dtype", "largest", "beyond"),
    [
        ("f16", 65504, 65520),
        ("f16", 65504, 1e300),
        ("bf16", 255 * 2.0**120, 3.4e38),
        ("f32", 2.0**127, 1e39),
    ],
)
def test_a_state_refuses_what_it_cannot_hold(dtype, largest, beyond):
    state = loaded("host").state(1, dtype)
    held = np.full(state.slot_shape, -float(largest))
    state.load(0, held)
    values = np.ones(state.slot_shape)
    values[2, 65, 7] = -beyond
    with pytest.raises(ValueError, match=rf"at \[2, 65, 7\] is beyond the range of {dtype}"):
        state.load(0, values)
    for unreal in (1j, None, "1"):
        with pytest.raises(TypeError, match="real numbers"):
            state.load(0, np.full(state.slot_shape, unreal))
    assert np.array_equal(state.save(0), held)


def test_a_state_loads_pytorch_tensors_of_any_floating_type():
    torch = pytest.importorskip("torch")
    state = loaded("host").state(1)
    state.load(0, torch.full(state.slot_shape, 3, dtype=torch.bfloat16))
    with pytest.raises(ValueError, match="beyond the range of f32"):
        state.load(0, torch.full(state.slot_shape, 1e39, dtype=torch.float64))
    assert (state.save(0) == 3).all()


LIBRARY_PATH = {"HEADS": "operators", "ALGORITHM": "dense", "BRANCHES": 1} | {
    f"{product}_METHOD": "cublas" for product in ("INPUTS", "LOW_RANK", "OUTPUT", "KEY")
}
# What is beyond fp16, and the powers of two by which some tensors grow to take it there.
OVERFLOWS = {
    "squares": {"1.ffn.key.weight": 9, "2.ffn.key.weight": 9, "2.att.output.weight": 16},
    "pre-activations": {"1.ffn.key.weight": 16, "2.ffn.key.weight": 16},
    "time mix's output": {"0.ln0.weight": 14, "1.att.output.weight": 17},
    "y and the gated heads": {f"1.att.{name}.weight": 6 for name in ("receptance", "key", "value")},
    "r, k, v and g": {
        "0.att.value.weight": 16,
        "1.att.key.weight": 16,
        "1.att.output.weight": -12,
        "2.att.receptance.weight": 16,
        "2.att.output.weight": -12,
        "0.att.g2": 16,
        "0.att.output.weight": -12,
    },
    "low-rank values": {"1.att.a1": 16, "1.att.a2": -16, "2.att.v1": 16, "2.att.v2": -16},
    "mixes": {"2.ln1.weight": 14.8, "1.ln2.weight": 14.8, "1.ffn.key.weight": -15}
    | {
        f"2.att.{name}": -15
        for name in ("receptance.weight", "key.weight", "value.weight", "w1", "a1", "v1", "g1")
    },
}


@pytest.mark.parametrize("what", OVERFLOWS)
def test_fp16_does_not_overflow_where_the_residual_stream_would_not(what, device):
    weights = WEIGHTS | {
        f"blocks.{name}": (WEIGHTS[f"blocks.{name}"].astype(float) * 2**power).astype(np.float16)
        for name, power in OVERFLOWS[what].items()
    }
    model, exact = hone.rwkv7.Model(weights, device=device), exact_logits(weights, PROMPT * 6)
    state = model.state(1)
    # Each path takes on the other's state.
    assert_close(model.forward([PROMPT[:1]], state)[0], exact[0])
    with hone.pinned("rwkv7.model", **LIBRARY_PATH):
        assert_close(model.forward([PROMPT[1:3]], state, all_logits=True)[0], exact[1:3])
    with hone.pinned("rwkv7.model", PASS="layers"):
        assert_close(model.forward([PROMPT[3:4]], state)[0], exact[3])
    with hone.pinned("rwkv7.model", HEADS="chunked", SPANS=2, LAST_LAYER="needed"):
        assert_close(model.forward([(PROMPT * 6)[4:-1]], state)[0], exact[-2])
    assert_close(model.forward([PROMPT[-1:]], state)[0], exact[-1])


@pytest.mark.parametrize("method", ["cublas", "grouped"])
@pytest.mark.parametrize(("layer", "small", "huge"), [(1, -5, 16), (2, -5, 16), (1, -10, -10)])
def test_small_squares_count_even_beside_a_huge_one(method, layer, small, huge, device):
    """The key's rows grow by these powers of two. The huge square adds nothing."""
    names = [f"blocks.{layer}.ffn.{name}.weight" for name in ("key", "value")]
    key, value = (WEIGHTS[name].astype(float) for name in names)
    key[:2] = np.outer([1, -1], key[0]) * 2.0**huge
    key[2:] *= 2.0**small
    value *= 2.0 ** min(-2 * small, 17)
    value[:, :2] = 0
    changed = (key.astype(np.float16), value.astype(np.float16))
    weights = WEIGHTS | dict(zip(names, changed, strict=True))
    model = hone.rwkv7.Model(weights, device=device)
    with hone.pinned("rwkv7.model", ALGORITHM="dense", KEY_METHOD=method, NORM_ROWS=2):
        logits = model.forward([PROMPT[:3]], model.state(1), all_logits=True)
    assert_close(logits[0], exact_logits(weights, PROMPT[:3]))


def test_sixteen_bit_states_and_bf16(model):
    coarse = hone.rwkv7.Model(WEIGHTS, device=model.device, dtype="bf16")
    state = coarse.state(1, "f16")
    coarse.forward([PROMPT[:4]], state)
    state.load(0, state.save(0))
    assert_close(coarse.forward([PROMPT[4:]], state)[0], exact_logits(WEIGHTS, PROMPT)[-1], 8e-2)


def test_bad_calls_are_named_and_leave_the_state(model):
    state = model.state(2)
    for tokens, keywords, error, message in [
        ([[1], [VOCABULARY]], {}, ValueError, "token 50, at position 1, is out of range"),
        (np.array([[1], [-1]]), {}, ValueError, "token -1"),
        (np.array([[1.0], [2.0]]), {}, TypeError, "tokens must be int"),
        ([1, 2], {}, TypeError, r"For just one, write \[tokens\]"),
        ([[1], []], {}, ValueError, "a token in each"),
        ([[1]], {}, ValueError, "1 sequences and 2 slots"),
        ([[1], [2]], {"slots": [1, 1]}, ValueError, "slot 1 is given to two"),
        ([[1]], {"slots": [2]}, ValueError, "no slot 2"),
        ([1, 2, 3], {"lengths": [1, 1]}, ValueError, "add up to 2"),
    ]:
        with pytest.raises(error, match=message):
            model.forward(tokens, state, **keywords)
    assert not state.save(0).any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"blocks.1.att.k_a": None}, "no tensor blocks.1.att.k_a"),
        (
            {"blocks.2.ffn.value.weight": np.zeros((264, 128))},
            r"value.weight must have the shape \[128, 264\], but has \[264, 128\]",
        ),
        (
            {"blocks.0.ffn.s_emb.weight": np.zeros(4)},
            "'blocks.0.ffn.s_emb.weight', which is no part",
        ),
        ({"head.weight": np.full((50, 128), 1e6)}, "head.weight has a value .* range of f16"),
        ({"ln_out.weight": np.full(128, 3e4)}, "ln_out.weight .* range of f16. Use bf16"),
        ({name: None for name in WEIGHTS if "blocks.1." in name}, "no tensor blocks.1."),
        ({"emb.weight": None, "model.emb.weight": np.zeros(1)}, "remove the prefix"),
        ({"emb.weight": np.zeros((50, 100))}, "channels must be a multiple of 64"),
    ],
)
def test_a_bad_tensor_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        hone.rwkv7.Model(
            {name: each for name, each in (WEIGHTS | change).items() if each is not None},
            device="host",
        )


def test_damaged_files_are_refused(tmp_path):
    path, whole = tmp_path / "model.safetensors", safetensors(WEIGHTS)
    header = 8 + int.from_bytes(whole[:8], "little")
    for content, message in [
        (whole[:-1], "truncated: 'blocks.2.ffn.value.weight' ends 1 bytes past"),
        (whole[:100], "truncated"),
        (b"", "empty"),
        (b"GGUF" + bytes(99), "a GGUF file"),
        (b"PK\3\4" + bytes(99), "PyTorch pickle"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            hone.rwkv7.Model(path, device="host")
    draw = random.Random(0)
    for _ in range(200):
        damaged = bytearray(whole[:-1])
        damaged[draw.randrange(header)] = draw.choice(b'0123456789-[]{}",e\xff')
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"model\.safetensors|tensor"):
            hone.rwkv7.Model(path, device="host")


def test_the_example_generates_greedily_from_a_file(tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(safetensors(WEIGHTS))
    arguments = [ROOT / "examples/generate.py", path, "3", "41", "--count=3", "--device=host"]
    printed = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=True
    ).stdout
    tokens = [3, 41, *map(int, printed.split())]
    assert tokens[2:] == list(exact_logits(WEIGHTS, tokens[:4])[1:].argmax(1))


def test_pytorch_tensors_and_a_graph(model):
    torch = pytest.importorskip("torch")
    device = "cpu" if model.device == "host" else model.device
    weights = {name: torch.tensor(each, device=device) for name, each in WEIGHTS.items()}
    weights["head.weight"] = weights["head.weight"].T.float().contiguous().T
    own = hone.rwkv7.Model(weights, device=device)
    state, exact = own.state(1), exact_logits(WEIGHTS, PROMPT)
    token = torch.tensor([PROMPT[:1]], dtype=torch.int32, device=device)
    assert_close(own.forward(token, state)[0].cpu().numpy(), exact[0])
    if device != "cpu":
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            logits = own.forward(token, state, slots=torch.zeros(1, dtype=int, device=device))
            with pytest.raises(ValueError, match="cannot capture slots"):
                own.forward(token, state, slots=[0])
        for position in range(1, len(PROMPT)):
            token.fill_(PROMPT[position])
            graph.replay()
            assert_close(logits[0].cpu().numpy(), exact[position])
        assert own.forward(token.fill_(-5), state, check=False).isnan().all()


def test_tuning_searches_two_layers_and_confirms_on_all(own_cache):
    model = loaded("host")
    result = model.tune(model.state(1), evaluations=3, budget=300, progress=False)
    assert result.shape["layers"] == 3
    assert hone.choice("rwkv7.model", device="host", **result.shape).origin == "tuned"
    assert (
        hone.choice("rwkv7.model", device="host", **result.shape | {"layers": 2}).origin == "tuned"
    )


def test_jax_has_no_64_bit_tokens():
    jax = pytest.importorskip("jax")
    model = loaded("host")
    tokens = jax.device_put(np.array([PROMPT], np.int32), jax.devices("cpu")[0])
    assert_close(np.asarray(model(tokens, model.state(1)))[0], exact_logits(WEIGHTS, PROMPT)[-1])
