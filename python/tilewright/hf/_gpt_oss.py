"""Loads gpt-oss into a model built without weights, so that the experts are never expanded and nothing is random."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import AutoModelForCausalLM, GenerationConfig, GptOssConfig, GptOssForCausalLM

from .. import mx
from .._machine import has_cuda
from .._memory import new_output
from ._checkpoint import CONFIG, GENERATION_CONFIG, StoredTensor, find_folder, list_tensors, read_json
from ._packed_experts import PackedExperts

FLOATS = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
PIECE_ELEMENTS = 1 << 22  # Read at a time.
QUANTIZATION_CONFIG = {
    "quant_method": "mxfp4",
    "modules_to_not_convert": [
        "model.layers.*.self_attn",
        "model.layers.*.mlp.router",
        "model.embed_tokens",
        "lm_head",
    ],
}


def _read_settings(path: Path, tensors: int) -> dict[str, Any]:
    settings = read_json(path)
    if settings.get("model_type") != "gpt_oss":
        raise ValueError(f"{path}: model_type is {settings.get('model_type')!r}, but must be 'gpt_oss'")
    quantization = settings.get("quantization_config") or QUANTIZATION_CONFIG
    if not isinstance(quantization, dict) or quantization.get("quant_method") != "mxfp4":
        raise ValueError(f"{path}: quantization_config is {quantization}, but its quant_method must be 'mxfp4'")
    layers = settings.get("num_hidden_layers")
    if isinstance(layers, int) and layers > tensors:
        raise ValueError(f"{path}: num_hidden_layers is {layers}, but the checkpoint has only {tensors} tensors")
    return settings | {"quantization_config": quantization}


def _model_without_weights(path: Path, settings: dict[str, Any], dtype: torch.dtype, attention: str | None) -> Any:
    try:
        config = GptOssConfig.from_dict(settings)
        alpha, limit = getattr(config, "swiglu_alpha", 1.702), getattr(config, "swiglu_limit", 7.0)
        if not limit > 0:
            raise ValueError(f"swiglu_limit is {limit}, but must be above 0")
        if not 0 < config.num_experts_per_tok <= config.num_local_experts:
            raise ValueError(f"num_experts_per_tok is {config.num_experts_per_tok}, but must be 1 to num_local_experts")
        sizes = config.num_local_experts, config.hidden_size, config.intermediate_size
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(config, dtype=dtype, attn_implementation=attention)
            for layer in model.model.layers:
                layer.mlp.experts = PackedExperts(*sizes, alpha=alpha, limit=limit).to(dtype)
    except Exception as error:  # transformers raises many kinds for a bad field, and names no file.
        raise ValueError(f"{path}: cannot build the model: {error}") from error
    return model


def _dense_name(name: str) -> str:
    return name.removesuffix("_blocks").removesuffix("_scales")


def _check(source: StoredTensor, name: str, wanted: torch.Tensor, model: Any) -> None:
    shape, dtypes = tuple(wanted.shape), list(FLOATS.values()) if wanted.is_floating_point() else [wanted.dtype]
    if source.name != name:  # Dense experts, which are [experts, inputs, outputs].
        experts, outputs, blocks, block_bytes = model.get_parameter(f"{source.name}_blocks").shape
        shape, dtypes = (experts, blocks * block_bytes * 2, outputs), list(FLOATS.values())
    if source.shape != shape:
        raise ValueError(f"{source} has shape {list(source.shape)}, but {CONFIG} implies {list(shape)}")
    if source.dtype not in dtypes:
        raise ValueError(f"{source} has dtype {source.dtype}, but must be {' or '.join(map(str, dtypes))}")


def _find_sources(model: Any, listing: Path, stored: dict[str, StoredTensor], quantize: bool) -> list[StoredTensor]:
    """Checks that the checkpoint has every weight of the model, and no others."""
    sources = {}
    for name, wanted in model.named_parameters():
        source = stored.get(name) or stored.get(_dense_name(name))
        if source is None:
            raise ValueError(f"{listing} lacks {name}, which the model in {CONFIG} needs")
        if source.name != name and not quantize:
            raise ValueError(f"{source} is dense. Pass quantize=True to round the experts to MXFP4")
        _check(source, name, wanted, model)
        sources[source.name] = source
    for name in sorted(stored.keys() - sources.keys() - model.state_dict().keys()):
        raise ValueError(f"{stored[name]} is no weight of the model in {CONFIG}")
    return list(sources.values())


def _pieces(source: StoredTensor, bar: Any) -> Iterator[tuple[slice, torch.Tensor]]:
    step = max(1, PIECE_ELEMENTS // max(1, math.prod(source.shape[1:])))
    for start in range(0, source.shape[0], step):
        rows = slice(start, min(start + step, source.shape[0]))
        piece = source.read(rows)
        yield rows, piece
        bar.update(piece.nbytes)


def _load(model: Any, source: StoredTensor, device: torch.device, bar: Any) -> dict[str, torch.Tensor]:
    def storage_for(name: str) -> torch.Tensor:
        wanted = model.get_parameter(name)
        return new_output(wanted.shape, wanted.dtype, device)

    if not source.name.endswith(("experts.gate_up_proj", "experts.down_proj")):
        weight = storage_for(source.name)
        for rows, piece in _pieces(source, bar):
            weight[rows] = piece
        return {source.name: weight}

    blocks, scales = storage_for(f"{source.name}_blocks"), storage_for(f"{source.name}_scales")
    for rows, piece in _pieces(source, bar):
        packed = mx.quantize(piece.to(device).mT, "mxfp4")
        blocks[rows] = packed.data.view_as(blocks[rows])
        scales[rows] = packed.scales
    return {f"{source.name}_blocks": blocks, f"{source.name}_scales": scales}


def _choose_dtype(dtype: torch.dtype | str, stored: dict[str, StoredTensor]) -> torch.dtype:
    if dtype == "auto":
        floats = [tensor for tensor in stored.values() if tensor.dtype in FLOATS.values()]
        dtype = max(floats, key=lambda tensor: tensor.nbytes).dtype if floats else torch.bfloat16
    name = str(dtype).removeprefix("torch.")
    if name not in FLOATS:
        raise ValueError(f"dtype is {dtype}, but must be 'auto', float32, float16 or bfloat16")
    return FLOATS[name]


def _check_device(device: torch.device) -> torch.device:
    if device.type != "cpu" and not (device.type == "cuda" and has_cuda()):
        raise ValueError(f"device is {device}, but must be the CPU or a usable CUDA device: see `tilewright info`")
    return device


def load_gpt_oss(
    path_or_hub_name: str | os.PathLike[str],
    *,
    dtype: torch.dtype | str = "auto",
    device: torch.device | str = "cpu",
    quantize: bool = False,
    attn_implementation: str | None = None,
    revision: str | None = None,
    progress: bool = True,
) -> GptOssForCausalLM:
    """Returns a transformers model, in evaluation mode, whose experts stay in MXFP4.

    Every file and shape is checked before any weight is read. `save_pretrained` writes the standard packed checkpoint.

    Args:
        path_or_hub_name: a folder of single or sharded safetensors in transformers' layout, or a name on the Hub.
        dtype: of the activations and of every weight but the experts'. "auto" is the checkpoint's own.
        device: the CPU or a CUDA device.
        quantize: whether dense experts may be rounded to MXFP4. Without it they are refused.
        attn_implementation: as in `from_pretrained`.
        revision: a branch, tag or commit on the Hub.
        progress: whether to show a progress bar.

    Raises:
        FileNotFoundError, ValueError: with the name of the file and of the tensor that is missing or wrong.
    """
    device = _check_device(torch.device(device))
    folder = find_folder(path_or_hub_name, revision)
    listing, stored = list_tensors(folder)
    settings = _read_settings(folder / CONFIG, len(stored)) | {"_name_or_path": os.fspath(path_or_hub_name)}
    model = _model_without_weights(folder / CONFIG, settings, _choose_dtype(dtype, stored), attn_implementation)
    sources = _find_sources(model, listing, stored, quantize)
    if (folder / GENERATION_CONFIG).is_file():
        model.generation_config = GenerationConfig.from_dict(read_json(folder / GENERATION_CONFIG))

    size = sum(source.nbytes for source in sources)
    weights: dict[str, torch.Tensor] = {}
    with tqdm(total=size, desc="Loading gpt-oss", unit="B", unit_scale=True, disable=not progress) as bar:
        for source in sources:
            weights |= _load(model, source, device, bar)
    model.load_state_dict(weights, strict=False, assign=True)  # A tied weight is loaded under one name only.
    model.tie_weights()
    model.model.rotary_emb = type(model.model.rotary_emb)(model.config).to(device)  # Its buffers are computed.
    loaded: GptOssForCausalLM = model.eval()
    return loaded
