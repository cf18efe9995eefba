"""MX tensors, and the way from floats to them and back."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from .. import _call
from .._call import Dtype
from .._formats import BLOCK, ROUND_MODES, check_tensor, choose, join_blocks
from .._memory import new_output
from .._operators import check_one_device, define

STORAGE_VERSION = 1
FLOAT_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


class Element(NamedTuple):
    dtype: Dtype
    torch_dtype: torch.dtype
    per_byte: int


FORMATS = {
    "mxfp8": Element(Dtype.FLOAT8_E4M3FN, torch.float8_e4m3fn, 1),
    "mxfp4": Element(Dtype.FLOAT4_E2M1, torch.float4_e2m1fn_x2, 2),
}
_SCALE_RULES = {"floor": 0, "ceil": 1}

Allocate = Callable[[Sequence[int], torch.dtype, torch.device], torch.Tensor]


def new_fake(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device=device)


def check_version(op: str, version: object) -> None:
    if version != STORAGE_VERSION:
        raise ValueError(f"{op}: the saved format has version {version}, but this release reads {STORAGE_VERSION}")


def check_float_dtype(op: str, dtype: torch.dtype) -> None:
    if dtype not in FLOAT_DTYPES:
        raise TypeError(f"{op}: dtype is {dtype!r}, but must be torch.float32, torch.float16 or torch.bfloat16")


def _count_blocks(length: int) -> int:
    return (length + BLOCK - 1) // BLOCK


def _new_packed(x: torch.Tensor, format: str, allocate: Allocate) -> tuple[torch.Tensor, torch.Tensor]:
    *leading, length = x.shape
    data = allocate((*leading, length // FORMATS[format].per_byte), torch.uint8, x.device)
    return data, allocate((*leading, _count_blocks(length)), torch.uint8, x.device)


def _quantize_kernel(x: torch.Tensor, format: str, **options: int) -> tuple[torch.Tensor, torch.Tensor]:
    data, scales = _new_packed(x, format, new_output)
    y, mxscale = (data, FORMATS[format].dtype), (scales, Dtype.FLOAT8_E8M0)
    _call.run("dynamic_mx_quant", x=x, y=y, mxscale=mxscale, axis=-1, blocksize=BLOCK, **options)
    return data, scales


def _new_floats(data: torch.Tensor, format: str, dtype: torch.dtype, allocate: Allocate) -> torch.Tensor:
    return allocate((*data.shape[:-1], data.shape[-1] * FORMATS[format].per_byte), dtype, data.device)


def _dequantize_kernel(data: torch.Tensor, scales: torch.Tensor, format: str, dtype: torch.dtype) -> torch.Tensor:
    y = _new_floats(data, format, dtype, new_output)
    x, mxscale = (data, FORMATS[format].dtype), (scales, Dtype.FLOAT8_E8M0)
    _call.run("mx_dequant", x=x, mxscale=mxscale, y=y, axis=-1, blocksize=BLOCK)
    return y


def _dequantize_fake(data: torch.Tensor, scales: torch.Tensor, format: str, dtype: torch.dtype) -> torch.Tensor:
    check_one_device("MXTensor.dequantize", data=data, scales=scales)
    return _new_floats(data, format, dtype, new_fake)


_quantize = define(
    "mx_quantize(Tensor x, str format, *, int scale_alg, int round_mode) -> (Tensor, Tensor)",
    _quantize_kernel,
    lambda x, format, **options: _new_packed(x, format, new_fake),
)
_dequantize = define(
    "mx_dequantize(Tensor data, Tensor scales, str format, ScalarType dtype) -> Tensor",
    _dequantize_kernel,
    _dequantize_fake,
)


def _as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.dtype == torch.uint8 else tensor.view(torch.uint8)


class MXTensor:
    """A tensor `[..., K]` of 8-bit or 4-bit floats, with a power-of-two scale for each 32 along the last axis.

    It shares memory with the tensors that it is made from, which may also have PyTorch's float8 and float4 dtypes.

    Attributes:
        data: uint8 `[..., K]` of E4M3FN for `mxfp8`; `[..., K/2]` of E2M1, low nibble first, for `mxfp4`.
        scales: uint8 `[..., ceil(K/32)]` of E8M0.
    """

    __module__ = "tilewright.mx"  # Saved files hold this name.

    def __init__(self, data: torch.Tensor, scales: torch.Tensor, format: str) -> None:
        element = choose("MXTensor", "format", format, FORMATS)
        check_tensor("MXTensor", "data", data, torch.uint8, element.torch_dtype)
        check_tensor("MXTensor", "scales", scales, torch.uint8, torch.float8_e8m0fnu)
        check_one_device("MXTensor", data=data, scales=scales)
        if data.ndim == 0:
            raise ValueError("MXTensor: data has rank 0, but needs a last axis")
        expected = (*data.shape[:-1], _count_blocks(data.shape[-1] * element.per_byte))
        if scales.shape != expected:
            raise ValueError(
                f"MXTensor: scales has shape {list(scales.shape)}, "
                f"but {format} data of shape {list(data.shape)} needs {list(expected)}"
            )
        self.data, self.scales, self.format = _as_bytes(data), _as_bytes(scales), format

    @staticmethod
    def from_blocks(blocks: torch.Tensor, scales: torch.Tensor) -> "MXTensor":
        """Views gpt-oss's `blocks [..., K/32, 16]` and `scales [..., K/32]` as MXFP4."""
        return MXTensor(join_blocks("MXTensor.from_blocks", blocks, scales), scales, "mxfp4")

    @property
    def shape(self) -> torch.Size:
        """In elements."""
        return torch.Size((*self.data.shape[:-1], self.data.shape[-1] * FORMATS[self.format].per_byte))

    @property
    def device(self) -> torch.device:
        return self.data.device

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.scales.nbytes

    def dequantize(self, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        """The values, in float32, float16 or bfloat16."""
        check_float_dtype("MXTensor.dequantize", dtype)
        values: torch.Tensor = _dequantize(self.data, self.scales, self.format, dtype)
        return values

    def to(self, device: torch.device | str | int, *, non_blocking: bool = False) -> "MXTensor":
        """The same bytes on a device. There is no dtype to change: see `dequantize`."""
        if not isinstance(device, (torch.device, str, int)):
            raise TypeError(f"MXTensor.to: device is {device!r}, but must be a device; dequantize() takes a dtype")
        data, scales = (part.to(device, non_blocking=non_blocking) for part in (self.data, self.scales))
        return MXTensor(data, scales, self.format)

    def __getitem__(self, index: Any) -> "MXTensor":
        """Indexes the axes before the last, as in `experts[3]` or `weight[::2]`."""
        index = index if isinstance(index, tuple) else (index,)
        if self.data.ndim == 1 or any(part is Ellipsis for part in index):
            raise IndexError("MXTensor: the last axis is packed, so an index can name only the leading ones")
        index = (*index, slice(None))  # One index too many, if the others reach the last axis.
        return MXTensor(self.data[index], self.scales[index], self.format)

    def __repr__(self) -> str:
        return f"MXTensor(shape={list(self.shape)}, format={self.format!r}, device='{self.device}')"

    def __getstate__(self) -> dict[str, object]:
        return {"version": STORAGE_VERSION, "format": self.format, "data": self.data, "scales": self.scales}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version("MXTensor", state.get("version"))
        MXTensor.__init__(self, state["data"], state["scales"], state["format"])


torch.serialization.add_safe_globals([MXTensor])


def quantize(x: torch.Tensor, format: str, *, scale_rule: str = "floor", round_mode: str = "rint") -> MXTensor:
    """Quantizes float32, float16 or bfloat16 in blocks of 32 along the last axis. No gradient flows through it.

    Args:
        format: `mxfp8` or `mxfp4`.
        scale_rule: `floor` is OCP MX's, under which a block's largest elements may saturate. `ceil`, for `mxfp8`,
            rounds the scale up so that none does.
        round_mode: `rint` (ties to even), or for `mxfp4` also `round` (ties away) or `floor`.
    """
    op = "mx.quantize"
    check_tensor(op, "x", x, *FLOAT_DTYPES)
    per_byte = choose(op, "format", format, FORMATS).per_byte
    if x.ndim == 0 or x.shape[-1] % per_byte:
        raise ValueError(f"{op}: x has shape {list(x.shape)}, but needs a last axis, of even extent for mxfp4")
    scale_alg = choose(f"{op} to {format}", "scale_rule", scale_rule, _SCALE_RULES if per_byte == 1 else {"floor": 0})
    rounding = choose(f"{op} to {format}", "round_mode", round_mode, ROUND_MODES if per_byte == 2 else {"rint": 0})
    data, scales = _quantize(x.detach(), format, scale_alg=scale_alg, round_mode=rounding)
    return MXTensor(data, scales, format)
