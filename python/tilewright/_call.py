"""Calls a C operator with the fields of its argument struct, as native/operators/ lists them."""

from enum import IntEnum
from typing import NamedTuple

import torch

from . import _isa, _native
from ._memory import new_output

_native.bind_torch(torch.Tensor)


class Dtype(IntEnum):
    """tw_dtype. A field given as `(tensor, dtype)` is read as that dtype; a byte holds two 4-bit elements."""

    FLOAT32 = 1
    FLOAT16 = 2
    BFLOAT16 = 3
    UINT8 = 4
    INT32 = 5
    INT64 = 6
    UINT64 = 7
    FLOAT8_E4M3FN = 8
    FLOAT8_E5M2 = 9
    FLOAT8_E8M0 = 10
    HIFLOAT8 = 11
    FLOAT4_E2M1 = 12
    FLOAT4_E1M2 = 13


TORCH_DTYPES = {
    Dtype.FLOAT32: torch.float32,
    Dtype.FLOAT16: torch.float16,
    Dtype.BFLOAT16: torch.bfloat16,
    Dtype.UINT8: torch.uint8,
    Dtype.INT32: torch.int32,
    Dtype.INT64: torch.int64,
    Dtype.UINT64: torch.uint64,
    Dtype.FLOAT8_E4M3FN: torch.float8_e4m3fn,
    Dtype.FLOAT8_E5M2: torch.float8_e5m2,
    Dtype.FLOAT8_E8M0: torch.float8_e8m0fnu,
    Dtype.FLOAT4_E2M1: torch.float4_e2m1fn_x2,
}


class Output(NamedTuple):
    dtype: Dtype
    shape: tuple[int, ...]


class Plan(NamedTuple):
    kernel: str
    workspace_size: int
    tile: tuple[int, int, int]


def _workspace(size: int, device: str) -> torch.Tensor:
    return new_output((size,), torch.uint8, device)


def infer(op: str, /, **fields: object) -> list[Output]:
    return [Output(Dtype(dtype), shape) for dtype, shape in _native.infer(op, fields)]


def plan(op: str, /, **fields: object) -> Plan:
    return Plan(*_native.plan(op, fields, torch.get_num_threads(), _isa.cap))


def write(op: str, /, **fields: object) -> list[torch.Tensor]:
    """Runs on the tensors' device, with PyTorch's thread count and current stream. Autograd must be told the result."""
    return _native.run(op, fields, torch.get_num_threads(), _isa.cap, _workspace)


def run(op: str, /, **fields: object) -> None:
    torch.autograd.graph.increment_version(write(op, **fields))
