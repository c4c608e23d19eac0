"""Checkpoints in other forms give the same logits, or are named as what they are."""

import json

import numpy as np
import pytest

import hone
from rwkv7_model_reference import (
    CHANNELS,
    LAYERS,
    checkpoint,
    exact_logits,
    in_ai00_form,
    in_fla_form,
    safetensors,
)

WEIGHTS = checkpoint()
FLA = in_fla_form(WEIGHTS)
PROMPT = [3, 41]


def assert_gives_the_logits(source, weights=WEIGHTS):
    model = hone.rwkv7.Model(source, device="host")
    logits = model.forward([PROMPT], model.state(1))[0]
    np.testing.assert_allclose(logits, exact_logits(weights, PROMPT)[-1], atol=1e-2, rtol=0)


def assert_refused(source, message):
    with pytest.raises(ValueError, match=message):
        hone.rwkv7.Model(source, device="host")


@pytest.fixture
def shards(tmp_path):
    files = {name: f"model-0000{1 + at % 2}-of-00002.safetensors" for at, name in enumerate(FLA)}
    for file in set(files.values()):
        own = {name: FLA[name] for name in FLA if files[name] == file}
        (tmp_path / file).write_bytes(safetensors(own))
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (tmp_path / "config.json").write_text(
        '{"model_type": "rwkv7", "hidden_act": "sqrelu", "norm_eps": 1e-05}'
    )
    return tmp_path


def test_ai00s_form_is_told_by_the_matrices_that_are_not_square(tmp_path):
    random = np.random.default_rng(1)
    weights = WEIGHTS | {
        name: random.normal(0, CHANNELS**-0.5, (CHANNELS, CHANNELS)).astype(np.float16)
        for name in WEIGHTS
        if name.endswith(("w1", "w2"))
    }
    (tmp_path / "model.st").write_bytes(safetensors(in_ai00_form(weights)))
    assert_gives_the_logits(tmp_path / "model.st", weights)


def test_a_hugging_face_folder_of_shards(shards):
    assert_gives_the_logits(shards)
    assert_refused(shards / "model-00001-of-00002.safetensors", "pass their folder")
    (shards / "model-00002-of-00002.safetensors").unlink()
    assert_refused(shards, "cannot read .*00002-of-00002")


def test_a_folder_of_one_file_with_the_mixes_stacked(tmp_path):
    stacked = dict(FLA)
    for layer in range(LAYERS):
        mix = f"model.layers.{layer}.attn.x_"
        stacked[mix + "x"] = np.stack([stacked.pop(mix + q).ravel() for q in "rwkvag"])
    assert_refused(tmp_path, "neither model.safetensors nor")
    (tmp_path / "model.safetensors").write_bytes(safetensors(stacked))
    assert_gives_the_logits(tmp_path)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("config.json", '{"norm_eps": 1e-6}', "sets norm_eps to 1e-06"),
        ("config.json", '{"hidden_act": "silu"}', 'sets hidden_act to "silu"'),
        ("config.json", '{"model_type": "llama"}', 'sets model_type to "llama"'),
        ("config.json", "{", "config.json"),
        ("model.safetensors.index.json", "{}", "no weight_map"),
        ("model.safetensors.index.json", '{"weight_map": {"a": "../b"}}', "in its own folder"),
    ],
)
def test_a_folder_that_asks_for_something_else(shards, file, text, message):
    (shards / file).write_text(text)
    assert_refused(shards, message)


def having(*names):
    return {name: np.zeros(CHANNELS, np.float16) for name in names}


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (having("emb.weight", "blocks.0.att.time_decay"), "is of RWKV-4"),
        (having("rwkv.blocks.0.attention.time_mix_key"), "is of RWKV-4"),
        (having("blocks.0.att.time_mix_k", "blocks.0.att.ln_x.bias"), "is of RWKV-5"),
        (having("blocks.0.att.time_maa_x", "blocks.0.att.time_decay"), "is of RWKV-6"),
        (having("blocks.0.att.time_mix_w1", "blocks.0.att.time_first"), "is of RWKV-6"),
        (having("model.layers.0.attn.x_proj.0.mu"), "is of RWKV-6"),
        (having("blocks.0.att.time_state"), "tuned state"),
        (WEIGHTS | having("blocks.1.att.time_state"), "tuned state"),
        (WEIGHTS | having("blocks.1.att.key.lora_A"), "LoRA adapter"),
        (
            FLA | having("model.layers.1.attn.g_lora.lora.2.bias"),
            "g_lora.lora.2.bias', which is no",
        ),
        (WEIGHTS | {"blocks.0.att.r_k": np.zeros((4, 32))}, "heads of 32"),
        (WEIGHTS | {"blocks.2.att.r_k": np.zeros((1, 128))}, "heads of 128"),
        (FLA | {"model.layers.0.attn.r_k": np.zeros((1, 128))}, "heads of 128"),
        (WEIGHTS | {"blocks.1.att.a2": WEIGHTS["blocks.1.att.a2"].T}, "a2 .* is transposed"),
        (
            WEIGHTS | {"blocks.0.ffn.key.weight": np.zeros((128, 264))},
            "key.weight .* is transposed",
        ),
        ({f"module.{name}": array for name, array in FLA.items()}, "remove the prefix"),
        (having("token_embd.weight"), "'token_embd.weight', are neither BlinkDL's nor"),
        ({}, "no tensors"),
    ],
)
def test_what_cannot_run_is_named(tensors, message):
    assert_refused(tensors, message)
