"""Argument checks that the format operators and MX tensors share."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import torch

Key = TypeVar("Key")
Value = TypeVar("Value")

BLOCK = 32
ROUND_MODES = {"rint": 0, "round": 1, "floor": 2}


def choose(op: str, name: str, key: Key, choices: Mapping[Key, Value]) -> Value:
    if not isinstance(key, Hashable) or key not in choices:
        raise ValueError(f"{op}: {name} is {key!r}, but must be one of {', '.join(map(repr, choices))}")
    return choices[key]


def check_tensor(op: str, name: str, value: object, *dtypes: torch.dtype) -> None:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{op}: {name} is a {type(value)}, but must be a torch.Tensor")
    if value.dtype not in dtypes:
        raise TypeError(f"{op}: {name} has dtype {value.dtype}, but must be {' or '.join(map(str, dtypes))}")


def join_blocks(op: str, blocks: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """gpt-oss's blocks as rows of bytes: a view, unless there are gaps between the blocks of a row."""
    check_tensor(op, "blocks", blocks, torch.uint8, torch.float4_e2m1fn_x2)
    check_tensor(op, "scales", scales, torch.uint8, torch.float8_e8m0fnu)
    if scales.ndim == 0 or blocks.shape != (*scales.shape, BLOCK // 2):
        raise ValueError(
            f"{op}: blocks has shape {list(blocks.shape)} and scales {list(scales.shape)}, "
            "but they must be [..., K/32, 16] and [..., K/32]"
        )
    return blocks.view(torch.uint8).flatten(-2)
