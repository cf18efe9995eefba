"""The files of a transformers checkpoint. An error names the file, and the tensor if there is one."""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError, safe_open

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"

_DTYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16, "U8": torch.uint8}


def find_folder(path_or_hub_name: str | os.PathLike[str], revision: str | None) -> Path:
    path = Path(path_or_hub_name).expanduser()
    if path.is_dir():
        return path
    name = path_or_hub_name
    if not isinstance(name, str) or path.exists() or name.startswith((".", "~", "/")) or name.count("/") > 1:
        raise FileNotFoundError(f"{path} is not a folder, but a checkpoint is a folder with a {CONFIG}")
    # The published repositories also hold the weights in two other formats.
    wanted = [CONFIG, GENERATION_CONFIG, INDEX, "model*.safetensors"]
    return Path(snapshot_download(name, revision=revision, allow_patterns=wanted))


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} holds a {type(content).__name__}, but must hold a JSON object")
    return content


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    name: str
    dtype: torch.dtype | str  # The file's name for it, if no weight can have it.
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.path}: {self.name}"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * (0 if isinstance(self.dtype, str) else self.dtype.itemsize)

    def read(self, rows: slice) -> torch.Tensor:
        """The file is mapped only while the result lives, so that its pages do not pile up in the process."""
        with safe_open(self.path, "pt") as file:
            piece: torch.Tensor = file.get_slice(self.name)[rows]
        return piece


def _explain_damage(path: Path, error: SafetensorError) -> str:
    """safetensors does not say which tensor a short file lacks."""
    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            start = 8 + min(int.from_bytes(file.read(8), "little"), 100_000_000)  # The format's limit.
            header = json.loads(file.read(start - 8))
        ends = [(start + entry["data_offsets"][1], name) for name, entry in header.items() if name != "__metadata__"]
        end, name = min(entry for entry in ends if entry[0] > size)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return f"{path} ({size} bytes) is truncated or is not a safetensors file: {error}"
    return f"{path} is truncated: it has {size} bytes, but {name} ends at byte {end}"


def _tensors_in(path: Path) -> dict[str, StoredTensor]:
    try:
        with safe_open(path, "pt") as file:
            slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(_explain_damage(path, error)) from None
    return {
        name: StoredTensor(path, name, _DTYPES.get(view.get_dtype(), view.get_dtype()), tuple(view.get_shape()))
        for name, view in slices.items()
    }


def _tensors_in_shards(index: Path) -> dict[str, StoredTensor]:
    weight_map = read_json(index).get("weight_map")
    if not isinstance(weight_map, dict):
        raise ValueError(f"{index} has no weight_map from tensors to files")
    shards: dict[str, dict[str, StoredTensor]] = {}
    for name, shard in weight_map.items():
        if not isinstance(shard, str) or Path(shard).name != shard:
            raise ValueError(f"{index} puts {name} in {shard!r}, but a shard must be a file beside the index")
        path = index.parent / shard
        if not path.is_file():
            raise FileNotFoundError(f"{path} is missing, but {index.name} puts {name} in it")
        if shard not in shards:
            shards[shard] = _tensors_in(path)
        if name not in shards[shard]:
            raise ValueError(f"{path} lacks {name}, but {index.name} puts it there")
    return {name: shards[shard][name] for name, shard in weight_map.items()}


def list_tensors(folder: Path) -> tuple[Path, dict[str, StoredTensor]]:
    """Returns the file that lists them, and the tensors. Only headers are read."""
    if (folder / WEIGHTS).is_file():  # As in transformers, it wins over an index.
        return folder / WEIGHTS, _tensors_in(folder / WEIGHTS)
    if (folder / INDEX).is_file():
        return folder / INDEX, _tensors_in_shards(folder / INDEX)
    raise FileNotFoundError(f"{folder} has neither {WEIGHTS} nor {INDEX}")
