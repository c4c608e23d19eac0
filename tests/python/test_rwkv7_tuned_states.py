"""Sequences start from a tuned state, whichever form it comes in."""

import functools

import numpy as np
import pytest
import torch

import hone
from rwkv7_model_reference import (
    checkpoint,
    exact_logits,
    in_ai00_form,
    pickled,
    safetensors,
    tuned_state,
)

WEIGHTS, TUNED = checkpoint(), tuned_state()
PROMPT = [3, 41]
LAST = "blocks.2.att.time_state"


@functools.cache
def base():
    return hone.rwkv7.Model(WEIGHTS, device="host")


def logits_of(model):
    return model.forward([PROMPT], model.state(1))[0]


@functools.cache
def tuned_logits():
    return logits_of(base().with_tuned_state(TUNED))


def assert_holds(state, slot, tensors=TUNED):
    saved = state.save(slot)
    assert not saved[:, :2].any()
    np.testing.assert_array_equal(saved[:, 2:].ravel(), np.ravel(list(tensors.values())))


def test_the_logits_are_those_of_the_reference_and_the_base_model_is_unchanged():
    exact = exact_logits(WEIGHTS | TUNED, PROMPT)[-1]
    np.testing.assert_allclose(tuned_logits(), exact, atol=1e-2, rtol=0)
    assert not base().state(1).save(0).any()
    # So the comparison would notice a state that was ignored, or the wrong way round.
    for wrong in ({}, in_ai00_form(TUNED)):
        assert np.abs(exact_logits(WEIGHTS | wrong, PROMPT)[-1] - exact).max() > 0.5


@pytest.mark.parametrize(
    ("name", "encode", "tensors", "layout"),
    [
        ("chat.pth", pickled, TUNED, None),
        ("pickle.state", pickled, TUNED, None),
        ("chat.st", safetensors, in_ai00_form(TUNED), None),
        ("chat.state", safetensors, in_ai00_form(TUNED), None),
        ("chat.safetensors", safetensors, TUNED, "blinkdl"),
        ("chat.safetensors", safetensors, in_ai00_form(TUNED), "ai00"),
        ("plain.st", safetensors, TUNED, "blinkdl"),
        ("transposed.pth", pickled, in_ai00_form(TUNED), "ai00"),
    ],
)
def test_a_file_of_its_own(tmp_path, name, encode, tensors, layout):
    (tmp_path / name).write_bytes(encode(tensors))
    model = base().with_tuned_state(tmp_path / name, layout=layout)
    np.testing.assert_array_equal(logits_of(model), tuned_logits())


@pytest.mark.parametrize(
    ("encode", "form"), [(pickled, dict), (safetensors, dict), (safetensors, in_ai00_form)]
)
def test_merged_into_the_checkpoint(tmp_path, encode, form):
    (tmp_path / "merged").write_bytes(encode(form(WEIGHTS | TUNED)))
    model = hone.rwkv7.Model(tmp_path / "merged", device="host")
    np.testing.assert_array_equal(logits_of(model), tuned_logits())
    other = tuned_state(seed=1)
    assert_holds(model.with_tuned_state(other).state(1), 0, other)


def test_a_merged_state_that_may_be_transposed_alone_is_refused(tmp_path):
    path = tmp_path / "merged.st"
    path.write_bytes(safetensors(WEIGHTS | in_ai00_form(TUNED)))
    with pytest.raises(ValueError, match="which way round the tuned state merged into"):
        hone.rwkv7.Model(path, device="host")
    path.write_bytes(safetensors(in_ai00_form(WEIGHTS | TUNED)))
    np.testing.assert_array_equal(logits_of(hone.rwkv7.Model(path, device="host")), tuned_logits())


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_every_slot_starts_from_it_and_is_reset_to_it(dtype):
    tensors = {name: torch.tensor(array).bfloat16() for name, array in TUNED.items()}
    held = {name: tensor.float().numpy() for name, tensor in tensors.items()}
    made = base().with_tuned_state(tensors).state(3, dtype)
    for state in (made, made.copy()):
        for slot in range(3):
            assert_holds(state, slot, held)
            state.load(slot, np.ones(state.slot_shape))
        state.reset(1)
        assert_holds(state, 1, held)
        assert (state.save(0) == 1).all()
        assert (state.save(2) == 1).all()
        state.reset()
        for slot in range(3):
            assert_holds(state, slot, held)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_values_keep_fp32s_precision(dtype):
    wide = {name: array.astype(np.float32) / np.float32(3) for name, array in TUNED.items()}
    model = base().with_tuned_state({name: array.astype(dtype) for name, array in wide.items()})
    assert_holds(model.state(1), 0, wide)


@pytest.mark.gpu
def test_tensors_on_the_gpu():
    tensors = {name: torch.tensor(array, device="cuda") for name, array in TUNED.items()}
    assert_holds(hone.rwkv7.Model(WEIGHTS).with_tuned_state(tensors).state(2), 1)


def test_one_pass_serves_tuned_and_plain_sequences():
    served = base().state(2)
    served.copy_slot(1, base().with_tuned_state(TUNED).state(1), 0)
    exact = [exact_logits(weights, PROMPT)[-1] for weights in (WEIGHTS, WEIGHTS | TUNED)]
    np.testing.assert_allclose(base().forward([PROMPT] * 2, served), exact, atol=1e-2, rtol=0)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({}, "no tensor blocks.0.att.time_state"),
        (dict(list(TUNED.items())[:2]), f"no tensor {LAST}, which a model of 3 layers needs"),
        (TUNED | {"blocks.3.att.time_state": TUNED[LAST]}, "no part of a model of 3 layers"),
        (TUNED | {LAST: np.zeros((1, 128, 128))}, r"\[1, 128, 128\], and this model needs \[2, 64"),
        (TUNED | {LAST: np.full((2, 64, 64), np.nan)}, f"{LAST} has a value that is NaN"),
        (TUNED | {LAST: np.full((2, 64, 64), 1e39)}, "beyond the range of f32"),
        (TUNED | {"blocks.0.att.time_offset": TUNED[LAST]}, "this has 'blocks.0.att.time_offset'"),
    ],
)
def test_a_state_that_does_not_fit_is_named(tensors, message):
    with pytest.raises(ValueError, match=message):
        base().with_tuned_state(tensors)


def test_the_layout_is_not_guessed(tmp_path):
    (tmp_path / "chat.safetensors").write_bytes(safetensors(TUNED))
    with pytest.raises(ValueError, match=r"which way round .* Give its layout"):
        base().with_tuned_state(tmp_path / "chat.safetensors")
    with pytest.raises(ValueError, match="layout must be 'blinkdl' or 'ai00', but is 'fla'"):
        base().with_tuned_state(TUNED, layout="fla")


def test_a_state_of_fp16_refuses_values_beyond_its_range():
    model = base().with_tuned_state(TUNED | {LAST: np.full((2, 64, 64), 1e5)})
    assert model.state(1).save(0).max() == 1e5
    with pytest.raises(ValueError, match="beyond the range of f16"):
        model.state(1, "f16")
