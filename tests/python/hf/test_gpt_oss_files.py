"""What loading costs, and what it says of a damaged checkpoint."""

import ctypes
import json
import os
import re
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from gpt_oss_reference import FIXTURE, write_checkpoint
from tilewright.hf import load_gpt_oss

SCALES = "model.layers.1.mlp.experts.down_proj_scales"
INDEX = "model.safetensors.index.json"


@pytest.fixture
def single(tmp_path):
    return Path(shutil.copytree(FIXTURE, tmp_path / "single"))


@pytest.fixture
def sharded(tmp_path):
    load_gpt_oss(FIXTURE).save_pretrained(tmp_path / "sharded", max_shard_size="20KB")
    return tmp_path / "sharded"


def change_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def change_tensor(path, name, value):
    tensors = {key: tensor.clone() for key, tensor in load_file(path).items() if key != name}
    save_file(tensors if value is None else tensors | {name: value}, path)


def shard_of(folder, name):
    return folder / json.loads((folder / INDEX).read_text())["weight_map"][name]


def assert_refused(folder, *words, error=ValueError, **options):
    with pytest.raises(error) as raised:
        load_gpt_oss(folder, **options)
    assert all(str(word) in str(raised.value) for word in words), raised.value


@pytest.mark.parametrize(
    ("kept", "words"),
    [
        (-1, "model.layers.1.mlp.experts.gate_up_proj_scales ends at byte"),
        (500, "truncated"),
        (3, "truncated"),
        (0, "0 bytes"),
    ],
)
def test_a_truncated_file(single, kept, words):
    path = single / "model.safetensors"
    path.write_bytes(path.read_bytes()[:kept])
    assert_refused(single, path, words)


def test_a_git_lfs_pointer(single):
    (single / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert_refused(single, "model.safetensors", "not a safetensors file")


def test_a_missing_shard(sharded):
    path = shard_of(sharded, "lm_head.weight")
    path.unlink()
    assert_refused(sharded, f"{path} is missing", "lm_head.weight", error=FileNotFoundError)


def test_a_shard_that_lacks_a_tensor(sharded):
    change_tensor(shard_of(sharded, SCALES), SCALES, None)
    assert_refused(sharded, shard_of(sharded, SCALES), f"lacks {SCALES}")


@pytest.mark.parametrize("weight_map", [None, {SCALES: "../single/model.safetensors"}, {SCALES: 3}])
def test_a_bad_index(sharded, weight_map):
    change_json(sharded / INDEX, weight_map=weight_map)
    assert_refused(sharded, INDEX)


@pytest.mark.parametrize("name", [SCALES, "lm_head.weight", "model.layers.0.self_attn.sinks"])
def test_no_missing_weight_is_made_up(single, name):
    change_tensor(single / "model.safetensors", name, None)
    assert_refused(single, f"model.safetensors lacks {name}", quantize=True)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        (SCALES, torch.zeros(4, 32, 2), "has dtype torch.float32, but must be torch.uint8"),
        (SCALES, torch.zeros(4, 2, 32, dtype=torch.uint8), "has shape [4, 2, 32], but config.json implies [4, 32, 2]"),
        ("model.norm.weight", torch.zeros(32, dtype=torch.int64), "has dtype I64"),
        ("score.weight", torch.zeros(2, 32), "is no weight of the model"),
    ],
)
def test_a_wrong_tensor(single, name, value, words):
    change_tensor(single / "model.safetensors", name, value)
    assert_refused(single, f"model.safetensors: {name} {words}")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"intermediate_size": 96}, "model.safetensors: model.layers.0.mlp.experts.gate_up_proj_blocks has shape"),
        ({"num_local_experts": 8}, "model.safetensors: model.layers.0.mlp.router.weight has shape"),
        ({"num_hidden_layers": 1, "layer_types": None}, "model.safetensors: model.layers.1."),
        ({"num_hidden_layers": 3, "layer_types": None}, "model.safetensors lacks model.layers.2."),
        ({"num_hidden_layers": 10**9, "layer_types": None}, "num_hidden_layers is 1000000000"),
        ({"num_experts_per_tok": 5}, "num_experts_per_tok is 5"),
        ({"hidden_size": 40}, "hidden_size is 40"),
        ({"hidden_size": "wide"}, "cannot build the model"),
        ({"swiglu_limit": -1.0}, "swiglu_limit is -1"),
        ({"model_type": "llama"}, "model_type is 'llama'"),
        ({"quantization_config": {"quant_method": "awq"}}, "awq"),
    ],
)
def test_a_config_that_disagrees(single, changes, words):
    change_json(single / "config.json", **changes)
    assert_refused(single, "config.json", words)


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", INDEX])
def test_json_as_windows_saves_it_and_broken(sharded, name):
    text = (sharded / name).read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        (sharded / name).write_text(text, encoding, newline="\r\n")
        assert load_gpt_oss(sharded).generation_config.max_new_tokens == 5
    (sharded / name).write_text(text[:-9])
    assert_refused(sharded, sharded / name, "not valid JSON")


def test_bad_arguments(tmp_path):
    assert_refused(str(tmp_path / "absent"), "absent is not a folder", error=FileNotFoundError)
    assert_refused(tmp_path, "neither model.safetensors", error=FileNotFoundError)
    assert_refused(FIXTURE, "dtype is torch.float64", dtype=torch.float64)
    assert_refused(FIXTURE, "device is meta", device="meta")


def test_a_hub_name_is_found_in_the_cache(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--example--packed", "0" * 40
    shutil.copytree(FIXTURE, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "release").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert load_gpt_oss("example/packed", revision="release").name_or_path == "example/packed"


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.skipif(not os.access("/proc/self/clear_refs", os.W_OK), reason="the peak of memory cannot be reset here")
def test_loading_adds_little_more_than_the_checkpoint_to_peak_memory(tmp_path):
    write_checkpoint(tmp_path, hidden_size=1024, intermediate_size=1024, num_local_experts=32, vocab_size=16384)
    load_gpt_oss(FIXTURE)
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # Reusing freed memory would hide part of the cost.
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_bytes("VmRSS")
    load_gpt_oss(tmp_path)
    assert resident_bytes("VmHWM") - before < 1.2 * (tmp_path / "model.safetensors").stat().st_size
