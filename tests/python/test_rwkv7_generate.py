import subprocess
import sys

import numpy as np
import pytest

import hone
from rwkv7_model_reference import CHANNELS, VOCABULARY, exact_logits, safetensors
from test_rwkv7_model import PROMPT, ROOT, WEIGHTS, assert_close, device, loaded, model

__all__ = ["device", "model"]  # Fixtures.


def sample(device, logits, seeds, **settings):
    arrays = [np.ascontiguousarray(logits, np.float32), np.array(seeds, np.int64)]
    if device == "host":
        return hone.rwkv7.sample(*arrays, **settings)
    torch = pytest.importorskip("torch")
    tensors = [torch.tensor(each, device=device) for each in arrays]
    return hone.rwkv7.sample(*tensors, **settings).cpu().numpy()


def probabilities(logits, temperature=1.0, top_k=None, top_p=1.0):
    order = np.argsort(-logits, kind="stable")[:top_k]
    weights = np.exp((logits[order].astype(float) - logits.max()) / temperature)
    kept = weights * (np.cumsum(weights) - weights < top_p * weights.sum())
    result = np.zeros(len(logits))
    result[order] = kept / kept.sum()
    return result


def assert_drawn_from(ids, chances):
    counts = np.bincount(ids, minlength=len(chances))
    assert not counts[chances == 0].any()
    expected, is_rare = len(ids) * chances, len(ids) * chances < 5
    counts = np.append(counts[~is_rare], counts[is_rare].sum())
    expected = np.append(expected[~is_rare], max(expected[is_rare].sum(), 1))
    # Pearson's statistic has a mean of about the number of classes, and twice that variance.
    assert ((counts - expected) ** 2 / expected).sum() < len(counts) + 4 * (2 * len(counts)) ** 0.5


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0.5},
        {"top_k": 5},
        {"top_p": 0.6},
        {"temperature": 2, "top_k": 8, "top_p": 0.7},
    ],
    ids=str,
)
def test_sampled_frequencies_match_their_distribution(device, settings):
    draws, vocabulary = (500, 1030) if device == "host" else (20_000, 5000)
    logits = np.full(vocabulary, -6, np.float32)
    # The kernel picks among the ids that are 1024 apart in a step of its own. Two are tied.
    likely = [3, 1027, 5, 1029, 40, 700, 1023, 0, 1024, 99]
    logits[likely] = [3, 2.2, 1, 2.6, 1.9, 1.5, 1.5, 0.8, 0.4, 0]
    logits[7] = -np.inf
    ids = sample(device, np.tile(logits, (draws, 1)), np.arange(draws), **settings)
    assert_drawn_from(ids, probabilities(logits, **settings))


def test_the_edges_of_sampling(device):
    logits = np.zeros((6, 40), np.float32)
    logits[0, [9, 30]] = 1
    logits[1] = -np.inf
    logits[1, 39] = -3e38
    logits[2, 0] = -0.0
    logits[3, 5], logits[4, 5], logits[5] = -np.nan, np.inf, -np.inf
    for settings in ({"temperature": 0}, {"top_k": 1}, {"top_p": 0}, {"top_k": 2, "top_p": 0.5}):
        assert list(sample(device, logits, range(6), **settings)) == [9, 39, 0, -1, -1, -1]
    tied = np.tile(logits[0], (60, 1))
    assert set(sample(device, tied, range(60), temperature=1e-44)) == {9, 30}
    assert set(sample(device, tied, range(60), temperature=3e38, top_k=4)) == {0, 1, 9, 30}


def test_a_draw_depends_on_its_seed_and_position_alone(device):
    logits, seeds = np.zeros((8, 500)), np.arange(8)
    ids = sample(device, logits, seeds, position=5)
    assert np.array_equal(sample(device, logits[:3], seeds[:4:-1], position=5), ids[:4:-1])
    assert len({*ids, *sample(device, logits, seeds, position=6)}) > 12


def assert_greedy(prompt, ids):
    """An id may be the runner-up only where the logits' tolerance allows."""
    exact = exact_logits(WEIGHTS, prompt + ids[:-1])[len(prompt) - 1 :]
    assert (exact[range(len(ids)), ids] > exact.max(1) - 2e-2).all()


def test_greedy_generation_matches_a_step_by_step_reference(model):
    state, expected = model.state(1), [3]
    for _ in range(18):
        expected.append(int(model.forward([expected[-1:]], state).argmax()))
    assert model.generate([[3]], 18, temperature=0) == [expected[1:]]
    assert_greedy([3], expected[1:])
    prompts = [PROMPT, [7], PROMPT[2:4], [1], [2]]
    for prompt, ids in zip(prompts, model.generate(prompts, 2, temperature=0), strict=True):
        assert len(ids) == 2
        assert_greedy(prompt, ids)


def test_a_seed_repeats_and_a_stop_id_ends_its_own_sequence(model):
    prompts, settings = [[3, 41], [3, 41]], {"temperature": 5, "top_p": 0.95, "seed": 1}
    first, second = model.generate(prompts, 4, **settings)
    assert first != second
    assert model.generate(prompts[:1], 4, **settings | {"seed": 2}) != [first]

    # The second goes on alone, past the end of a round.
    state = model.state(3)
    ids = model.generate(prompts, 18, stop=[first[1]], state=state, slots=[2, 0], **settings)
    assert (ids[0], ids[1][:4], len(ids[1])) == (first[:2], second, 18)
    assert not state.save(1).any()
    logits = model.forward([each[-1:] for each in ids], state, slots=[2, 0])
    for row, each in zip(logits, ids, strict=True):
        assert_close(row, exact_logits(WEIGHTS, prompts[0] + each)[-1])


@pytest.mark.gpu
def test_long_prompts_are_fed_in_pieces():
    random = np.random.default_rng(0)
    prompts = [random.integers(VOCABULARY, size=size).tolist() for size in (2300, 1, 900)]
    for prompt, ids in zip(
        prompts, loaded("cuda").generate(prompts, 3, temperature=0), strict=True
    ):
        assert_greedy(prompt, ids)


def test_bad_requests_are_named_and_leave_the_state():
    model = loaded("host")
    state = model.state(1)
    for prompts, settings, error, message in [
        ([1, 2], {}, TypeError, r"For just one, write \[ids\]"),
        (["words"], {}, TypeError, "lists of ids"),
        ([[]], {}, ValueError, "prompt 0 has no tokens"),
        ([[1, VOCABULARY]], {}, ValueError, "token 50, at position 1"),
        ([[1], [2]], {}, ValueError, "2 prompts and 1 slots"),
        ([[1, 2]], {"slots": [1]}, ValueError, "no slot 1"),
        ([[1, 2]], {"max_tokens": -1}, ValueError, "max_tokens must be at least 0"),
        ([[1, 2]], {"temperature": -1}, ValueError, "temperature must be finite and at least 0"),
        ([[1, 2]], {"temperature": "1"}, TypeError, "temperature must be a number"),
        ([[1, 2]], {"top_k": -1}, ValueError, "top_k must be at least 1"),
        ([[1, 2]], {"top_p": np.nan}, ValueError, "top_p must be from 0 to 1"),
        ([[1, 2]], {"seed": 0.5}, TypeError, "seed must be an integer"),
        ([[1, 2]], {"stop": [VOCABULARY]}, ValueError, "stop id 50 is out of range"),
    ]:
        with pytest.raises(error, match=message):
            model.generate(prompts, state=state, **settings)
    assert model.generate([[1, 2]], 0, state=state) == [[]]
    assert not state.save(0).any()
    state.load(0, np.full(state.slot_shape, np.nan))
    with pytest.raises(ValueError, match="logits of sequence 0 are not finite after 0 new ids"):
        model.generate([[1]], 1, state=state)


def test_the_example_takes_a_prompt_in_words(tmp_path):
    # The World tokenizer's first ids are the single bytes, each plus one.
    random = np.random.default_rng(0)
    weights = WEIGHTS | {
        name: random.normal(0, 0.1, (128, CHANNELS)).astype(np.float16)
        for name in ("emb.weight", "head.weight")
    }
    path = tmp_path / "model.safetensors"
    path.write_bytes(safetensors(weights))
    arguments = [ROOT / "examples/generate.py", path, "q!", "--count=2", "--device=host"]
    printed = subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout
    ids = [byte + 1 for byte in printed[:-1]]
    assert printed.startswith(b"q!")
    assert ids[2:] == list(exact_logits(weights, ids[:3])[1:].argmax(1))
