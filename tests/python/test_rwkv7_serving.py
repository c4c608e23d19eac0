import random

import numpy as np
import pytest

import hone
from rwkv7_model_reference import VOCABULARY, exact_logits, tuned_state
from test_rwkv7_model import LIBRARY_PATH, PROMPT, WEIGHTS, assert_close, device, loaded, model

__all__ = ["device", "model"]  # Fixtures.


@pytest.fixture
def plans(monkeypatch):
    """The problems that are asked for from now on."""
    asked, prepare = set(), hone._dispatch.prepare

    def spy(op, device, shape):
        asked.add(tuple(sorted(shape.items())))
        return prepare(op, device, shape)

    monkeypatch.setattr(hone._dispatch, "prepare", spy)
    return asked


def serve(model, state, passes, seen):
    """Each pass gives a length for some slots. `seen` has each slot's tokens so far."""
    draw = random.Random(0)
    for lengths in passes:
        fed = [draw.choices(range(VOCABULARY), k=length) for length in lengths.values()]
        logits = model.forward(fed, state, slots=list(lengths))
        assert logits.shape == (len(fed), VOCABULARY)
        for slot, tokens, row in zip(lengths, fed, logits, strict=True):
            seen[slot] = seen.get(slot, []) + tokens
            assert_close(row, exact_logits(WEIGHTS, seen[slot])[-1])


@pytest.mark.parametrize("config", [{}, LIBRARY_PATH], ids=["default", "library"])
def test_padding_reaches_no_logit_and_no_other_slot(model, config):
    state = model.state(7)
    idle = np.random.default_rng(0).normal(size=state.slot_shape).astype(np.float32)
    state.load(0, idle)
    # Rows and sequences are padded; only rows; only sequences; and sequences that decode.
    passes = [{5: 1, 2: 3, 6: 2}, {1: 5}, {3: 1, 4: 7}, dict.fromkeys([6, 1, 2, 4, 5], 1)]
    with hone.pinned("rwkv7.model", **config):
        serve(model, state, passes, {})
    assert np.array_equal(state.save(0), idle)


def test_prepare_changes_no_slot_and_leaves_no_plan_to_make(model, plans):
    state, seen = model.state(3), {}
    serve(model, state, [{0: 2, 1: 1, 2: 1}], seen)
    before = [state.save(slot) for slot in range(3)]
    plans.clear()
    assert model.prepare(state, max_tokens=7) == len(plans) == 5
    assert all(np.array_equal(state.save(slot), before[slot]) for slot in range(3))
    serve(model, state, [{1: 1}, {2: 1, 0: 1}, {1: 3}, {2: 4, 1: 2}], seen)
    assert len(plans) == 5
    for max_tokens, message in [(0, "at least 1"), (9000, "up to 8192 tokens")]:
        with pytest.raises(ValueError, match=message):
            model.prepare(state, max_tokens)


def test_any_traffic_meets_few_plans(monkeypatch):
    class PreparedError(Exception):
        pass

    def note(_op, _device, shape):
        asked.add((shape["batch"], shape["batch"] * shape["tokens"] - shape["missing"]))
        raise PreparedError

    model, asked, draw = loaded("host"), set(), random.Random(0)
    state = model.state(96, "f16")
    monkeypatch.setattr(hone._dispatch, "prepare", note)
    for _ in range(1000):
        lengths = [1] * draw.randint(1, 94) + draw.choices(range(2, 257), k=draw.randint(0, 2))
        with pytest.raises(PreparedError):
            model.forward(
                np.zeros(sum(lengths), int), state, lengths=lengths, slots=range(len(lengths))
            )
    assert 15 < len(asked) <= 24


def test_a_stream_must_be_one():
    with pytest.raises(TypeError, match="stream must be"):
        loaded("host").state(1).reset(0, stream="default")


@pytest.mark.gpu
def test_passes_resets_and_copies_keep_their_order_and_do_not_wait():
    torch = pytest.importorskip("torch")
    model = loaded("cuda").with_tuned_state(tuned_state())
    state, ids = model.state(3), torch.tensor(PROMPT, device="cuda")

    def work(first, second):
        with torch.cuda.stream(first):
            model.forward(ids[:5], state, lengths=[2, 3], slots=[0, 2], check=False)
        state.copy_slot(1, state, 0)
        state.reset(0)
        with torch.cuda.stream(second):
            return model.forward(ids, state, lengths=[3, 2, 2], check=False)

    streams = torch.cuda.Stream(), torch.cuda.Stream()
    model.prepare(state, len(PROMPT))
    expected = work(streams[1], streams[1])
    # Streams that overlap allocate a buffer each, the first time.
    for is_warm in (False, True):
        torch.cuda.synchronize()
        state.reset()
        with torch.cuda.stream(streams[0]):
            torch.cuda._sleep(500_000_000)
            slept = streams[0].record_event()
        logits = work(*streams)
        assert not (is_warm and slept.query())
        torch.cuda.synchronize()
        assert torch.equal(logits, expected)


@pytest.mark.gpu
def test_a_reset_follows_the_replays_of_a_callers_graph():
    torch = pytest.importorskip("torch")
    model, stream = loaded("cuda"), torch.cuda.Stream()
    state, token = model.state(1), torch.tensor([[3]], device="cuda")
    model.forward(token, state)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        model.forward(token, state)
    for named in (None, stream):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000)
            graph.replay()
        state.reset(0, stream=named)
        assert stream.query() == (named is None)
        assert not state.save(0).any()


@pytest.mark.gpu
def test_slots_on_the_gpu_are_padded_too():
    torch = pytest.importorskip("torch")
    model = loaded("cuda")
    state, slots = model.state(9), torch.tensor([8, 0, 99, 3, 5], device="cuda")
    tokens = torch.tensor(PROMPT[:5], device="cuda")[:, None]
    logits = model.forward(tokens, state, slots=slots, check=False).cpu().numpy()
    assert np.isnan(logits[2]).all()
    for row in (0, 1, 3, 4):
        assert_close(logits[row], exact_logits(WEIGHTS, PROMPT[row : row + 1])[0])
    assert [slot for slot in range(9) if state.save(slot).any()] == [0, 3, 5, 8]
