"""Checkpoints in other forms give the same logits, or are named as what they are."""

import functools
import json
import os
import sys

import numpy as np
import pytest
import torch

import hone
from rwkv7_model_reference import (
    CHANNELS,
    FFN,
    LAYERS,
    RANKS,
    VOCABULARY,
    checkpoint,
    exact_logits,
    in_ai00_form,
    in_fla_form,
    pickled,
    safetensors,
)

WEIGHTS = checkpoint()
FLA = in_fla_form(WEIGHTS)
PROMPT = [3, 41]
# As flash-linear-attention's converter writes it, with a num_heads that is not the model's.
CONFIG = {
    "model_type": "rwkv7",
    "attn": None,
    "head_dim": 64,
    "num_heads": 32,
    "hidden_act": "sqrelu",
    "norm_bias": True,
    "norm_first": True,
    "norm_eps": 1e-5,
    "tie_word_embeddings": False,
    "num_hidden_layers": LAYERS,
    "hidden_size": CHANNELS,
    "intermediate_size": FFN,
    "vocab_size": VOCABULARY,
    "value_dim": [CHANNELS] * LAYERS,
    "decay_low_rank_dim": RANKS["w"],
    "a_low_rank_dim": RANKS["a"],
    "v_low_rank_dim": RANKS["v"],
    "gate_low_rank_dim": RANKS["g"],
}


def logits_of(source):
    model = hone.rwkv7.Model(source, device="host")
    return model.forward([PROMPT], model.state(1))[0]


@functools.cache
def plain_logits():
    return logits_of(WEIGHTS)


def assert_gives_the_logits(source, weights=WEIGHTS):
    logits = logits_of(source)
    np.testing.assert_allclose(logits, exact_logits(weights, PROMPT)[-1], atol=1e-2, rtol=0)
    np.testing.assert_array_equal(
        logits, plain_logits() if weights is WEIGHTS else logits_of(weights)
    )


def assert_refused(source, message):
    with pytest.raises(ValueError, match=message):
        hone.rwkv7.Model(source, device="host")


def write_shards(folder, name="model.safetensors", encode=safetensors):
    files = {
        tensor: name.replace(".", f"-0000{1 + at % 2}-of-00002.") for at, tensor in enumerate(FLA)
    }
    for file in set(files.values()):
        (folder / file).write_bytes(
            encode({each: FLA[each] for each in FLA if files[each] == file})
        )
    (folder / f"{name}.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


@pytest.fixture
def shards(tmp_path):
    return write_shards(tmp_path)


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("model.safetensors", lambda: safetensors(WEIGHTS)),
        ("model.pth", lambda: pickled(WEIGHTS)),
        ("misnamed.pth", lambda: safetensors(WEIGHTS)),
        ("trainer.ckpt", lambda: pickled({"epoch": 3, "state_dict": WEIGHTS})),
        ("model.st", lambda: safetensors(in_ai00_form(WEIGHTS))),
        ("fla.safetensors", lambda: safetensors(FLA)),
        ("pytorch_model.bin", lambda: pickled(FLA)),
    ],
)
def test_each_form_of_file(tmp_path, name, encode):
    (tmp_path / name).write_bytes(encode())
    assert_gives_the_logits(str(tmp_path / name))


def test_a_pth_of_bfloat16_views_of_one_storage(tmp_path):
    """As DeepSpeed saves them, at offsets of any alignment."""
    sizes = [array.size for array in WEIGHTS.values()]
    flat = torch.tensor(np.concatenate([np.zeros(1), *map(np.ravel, WEIGHTS.values())])).bfloat16()
    views = {
        name: part.view(WEIGHTS[name].shape)
        for name, part in zip(WEIGHTS, flat[1:].split(sizes), strict=True)
    }
    torch.save(views, tmp_path / "model.pth")
    rounded = {name: view.half().numpy() for name, view in views.items()}
    assert_gives_the_logits(tmp_path / "model.pth", rounded)


def test_a_pickle_that_would_run_code_is_refused(tmp_path, monkeypatch):
    class MakesAFolder:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "made"),)

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    (tmp_path / "model.pth").write_bytes(pickled(WEIGHTS | {"extra": MakesAFolder()}))
    assert_refused(tmp_path / "model.pth", "refers to os.makedirs, which the safe loader refuses")
    assert not (tmp_path / "made").exists()


def test_a_pickle_of_something_else_is_named(tmp_path):
    for content, message in [
        (pickled(WEIGHTS)[:-100], "model.pth: the PyTorch pickle may be damaged or truncated"),
        (pickled(WEIGHTS).replace(b"\x80\2}", b"\x80\2\xff", 1), "the PyTorch pickle is damaged"),
        (pickled(WEIGHTS, _use_new_zipfile_serialization=False), "format from before 1.6"),
        (pickled([1, 2]), "must hold a dict of tensors, but holds list"),
        (pickled(WEIGHTS | {"step": 7}), "'step' is int"),
        (pickled({"head.weight": np.zeros(4, np.uint8)}), "uint8. hone does not run quantised"),
        (pickled(WEIGHTS | {"blocks.0.att.r_k": np.zeros((1, 128))}), "heads of 128"),
    ]:
        (tmp_path / "model.pth").write_bytes(content)
        assert_refused(tmp_path / "model.pth", message)
    assert_refused(tmp_path / "other.pth", "other.pth: No such file")
    assert_refused(tmp_path, "Pass a file that holds a whole model, if 'model.pth' is one")


def test_only_a_pickle_needs_pytorch(shards, monkeypatch):
    (shards / "model.pth").write_bytes(pickled(WEIGHTS))
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("2.5.1+cu124"))
    with pytest.raises(ImportError, match=r"safely needs PyTorch 2\.6 or later"):
        logits_of(shards / "model.pth")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="reading it needs PyTorch"):
        logits_of(shards / "model.pth")
    assert hone.rwkv7.Model(shards, device="host").layers == LAYERS


def test_ai00s_form_is_told_by_the_matrices_that_are_not_square(tmp_path):
    random = np.random.default_rng(1)
    weights = WEIGHTS | {
        name: random.normal(0, CHANNELS**-0.5, (CHANNELS, CHANNELS)).astype(np.float16)
        for name in WEIGHTS
        if name.endswith(("w1", "w2"))
    }
    (tmp_path / "model.st").write_bytes(safetensors(in_ai00_form(weights)))
    assert_gives_the_logits(tmp_path / "model.st", weights)


@pytest.mark.parametrize(
    ("name", "encode"), [("model.safetensors", safetensors), ("pytorch_model.bin", pickled)]
)
def test_a_hugging_face_folder_of_shards(tmp_path, name, encode):
    assert_gives_the_logits(write_shards(tmp_path, name, encode))
    assert_gives_the_logits(tmp_path / f"{name}.index.json")
    first, second = sorted(tmp_path.glob("*-of-*"))
    assert_refused(first, "pass their folder")
    (tmp_path / "config.json").write_text('{"vocab_size": 7}')
    assert_refused(tmp_path, "sets vocab_size to 7, but the tensors have 50")
    second.write_bytes(first.read_bytes())
    assert_refused(tmp_path, "two tensors named")
    second.unlink()
    assert_refused(tmp_path, "cannot read .*00002-of-00002.*this shard is missing")


def test_the_links_of_hugging_faces_cache_are_followed(shards):
    files, snapshot = list(shards.iterdir()), shards / "snapshot"
    snapshot.mkdir()
    for number, file in enumerate(files):
        (snapshot / file.name).symlink_to(f"../{file.rename(shards / f'blob{number}').name}")
    assert_gives_the_logits(snapshot)


def test_a_head_that_is_tied_to_the_embeddings(tmp_path):
    headless = {name: array for name, array in FLA.items() if name != "lm_head.weight"}
    (tmp_path / "model.safetensors").write_bytes(safetensors(headless))
    assert_refused(tmp_path, "no tensor lm_head.weight")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"tie_word_embeddings": True}))
    assert_gives_the_logits(tmp_path, WEIGHTS | {"head.weight": WEIGHTS["emb.weight"]})


def test_a_config_may_leave_sizes_to_be_worked_out(shards):
    unset = {"head_dim": None, "num_heads": 2, "intermediate_size": None, "value_dim": None}
    (shards / "config.json").write_text(json.dumps(CONFIG | unset))
    assert_gives_the_logits(shards)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"norm_eps": 1e-6}, "sets norm_eps to 1e-06"),
        ({"hidden_act": "silu"}, 'sets hidden_act to "silu"'),
        ({"model_type": "llama"}, 'sets model_type to "llama"'),
        ({"norm_bias": False}, "norms with no bias"),
        ({"norm_first": False}, "no norm after its embeddings"),
        ({"head_dim": 128}, "head_dim to 128, which means heads of another size"),
        ({"head_dim": None, "num_heads": 4}, "num_heads to 4, which means heads of another size"),
        ({"head_dim": "64"}, 'head_dim to "64", which is of the wrong type'),
        ({"attn": {"layers": [1]}}, "hybrid with layers of softmax attention"),
        ({"value_dim": [128, 256, 128]}, "256 in value_dim"),
        ({"value_dim": 256}, "256 in value_dim"),
        *(
            (
                {key: CONFIG[key] + 1},
                f"{key} to {CONFIG[key] + 1}, but the tensors have {CONFIG[key]}",
            )
            for key in CONFIG
            if key.endswith(("_size", "_rank_dim", "_layers"))
        ),
    ],
)
def test_a_config_that_disagrees(shards, change, message):
    (shards / "config.json").write_text(json.dumps(CONFIG | change))
    assert_refused(shards, f"config.json .*{message}")


@pytest.mark.parametrize("shard", ["../b", "/b", "inner/b", "..", "", "b\0", 7])
def test_a_shard_must_be_in_the_folder(shards, shard):
    (shards / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": shard}}))
    assert_refused(shards, "must name a file in its own folder for 'a'")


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
        ("config.json", "{", "config.json"),
        ("model.safetensors.index.json", "{}", "no weight_map"),
        ("model.safetensors.index.json", '{"weight_map": {}}', "or an empty one"),
    ],
)
def test_a_folder_with_damaged_json(shards, file, text, message):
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
        (having("blocks.0.att.time_state"), "only a tuned state.* with_tuned_state"),
        (WEIGHTS | having("blocks.1.att.time_state"), "tuned state has no tensor blocks.0"),
        (FLA | having("blocks.1.att.time_state"), "time_state', which is no part"),
        (WEIGHTS | having("blocks.1.ffn.s_emb_x.weight"), "of the DeepEmbed variant"),
        (FLA | having("model.layers.1.attn.q_proj.weight"), "hybrid with layers of softmax"),
        (having("blocks.1.att.key.lora.0"), "LoRA adapter"),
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
