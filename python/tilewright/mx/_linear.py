"""The product with MX weights as a PyTorch operator, for autograd, torch.compile and torch.export.

The operators take a weight `[N, K]` with rows `[..., K]`, or a weight `[B, N, K]` with rows `[B, M, K]`.
"""

from math import prod
from typing import Any

import torch

from .. import _call
from .._call import Dtype
from .._formats import BLOCK, check_tensor
from .._memory import new_output
from .._operators import check_one_device, define, define_gradient, refuse_tangents
from ._tensor import FLOAT_DTYPES, FORMATS, Allocate, MXTensor, check_float_dtype, new_fake

_OP = "mx.linear"
_WEIGHT = "Tensor data, Tensor scales, str format"


def _batched(rows: torch.Tensor, data: torch.Tensor) -> torch.Tensor:
    """A lone weight meets all the rows as one batch."""
    if data.ndim == 3 or (rows.ndim == 3 and rows.shape[0] == 1):
        return rows
    *leading, length = rows.shape
    return rows.reshape(1, prod(leading), length)


def _weight_fields(data: torch.Tensor, scales: torch.Tensor, format: str) -> dict[str, object]:
    if data.ndim == 2:
        data, scales = data.unsqueeze(0), scales.unsqueeze(0)
    return {"weight": (data, FORMATS[format].dtype), "weight_scale": (scales, Dtype.FLOAT8_E8M0)}


def _new_rows(like: torch.Tensor, length: int, dtype: torch.dtype, allocate: Allocate) -> torch.Tensor:
    return allocate((*like.shape[:-1], length), dtype, like.device)


def _forward_kernel(
    x: torch.Tensor,
    bias: torch.Tensor | None,
    data: torch.Tensor,
    scales: torch.Tensor,
    format: str,
    dtype: torch.dtype,
    x_scales: torch.Tensor | None,
    x_format: str,
) -> torch.Tensor:
    y = _new_rows(x, data.shape[-2], dtype, new_output)
    fields = _weight_fields(data, scales, format)
    if x_scales is None:
        fields["x"] = _batched(x, data)
    else:
        fields["x"] = _batched(x, data), FORMATS[x_format].dtype
        fields["x_scale"] = _batched(x_scales, data), Dtype.FLOAT8_E8M0
    _call.run("mx_matmul", bias=bias, y=_batched(y, data), **fields)
    return y


def _forward_fake(
    x: torch.Tensor,
    bias: torch.Tensor | None,
    data: torch.Tensor,
    scales: torch.Tensor,
    format: str,
    dtype: torch.dtype,
    x_scales: torch.Tensor | None,
    x_format: str,
) -> torch.Tensor:
    check_one_device(_OP, x=x, weight=data, weight_scales=scales, bias=bias, x_scales=x_scales)
    return _new_rows(x, data.shape[-2], dtype, new_fake)


def _backward_kernel(
    grad_y: torch.Tensor, data: torch.Tensor, scales: torch.Tensor, format: str, dtype: torch.dtype
) -> torch.Tensor:
    grad_x = _new_rows(grad_y, scales.shape[-1] * BLOCK, dtype, new_output)
    weight = _weight_fields(data, scales, format)
    _call.run("mx_matmul_grad", grad_y=_batched(grad_y, data), grad_x=_batched(grad_x, data), **weight)
    return grad_x


def _backward_fake(
    grad_y: torch.Tensor, data: torch.Tensor, scales: torch.Tensor, format: str, dtype: torch.dtype
) -> torch.Tensor:
    check_one_device(_OP, grad_y=grad_y, weight=data, weight_scales=scales)
    return _new_rows(grad_y, scales.shape[-1] * BLOCK, dtype, new_fake)


def _save_weight(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    x, bias, data, scales, ctx.format, *_ = inputs
    ctx.save_for_backward(data, scales)
    ctx.x_dtype = x.dtype
    ctx.bias = None if bias is None else (bias.ndim, bias.dtype)


def _differentiate(ctx: Any, grad_y: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    data, scales = ctx.saved_tensors
    grad_x = _backward(grad_y, data, scales, ctx.format, ctx.x_dtype) if ctx.needs_input_grad[0] else None
    grad_bias = None
    if ctx.needs_input_grad[1]:
        rank, dtype = ctx.bias
        grad_bias = _batched(grad_y, data).sum((0, 1) if rank == 1 else 1, dtype=torch.float32).to(dtype)
    return grad_x, grad_bias, *[None] * 6


_forward = define(
    f"mx_linear(Tensor x, Tensor? bias, {_WEIGHT}, ScalarType dtype, Tensor? x_scales, str x_format) -> Tensor",
    _forward_kernel,
    _forward_fake,
)
_backward = define(
    f"mx_linear_grad(Tensor grad_y, {_WEIGHT}, ScalarType dtype) -> Tensor", _backward_kernel, _backward_fake
)
define_gradient(_forward, _save_weight, _differentiate, _backward)


class _Batching:
    """Broadcasts batch axes without copying weights: the axes along which they are shared join the rows."""

    def __init__(self, x_shape: torch.Size, weight_shape: torch.Size) -> None:
        rank = max(len(x_shape), len(weight_shape)) - 2
        x_batch, weight_batch = (
            ((1,) * rank + tuple(shape[:-2]))[len(shape) - 2 :] for shape in (x_shape, weight_shape)
        )
        if len(x_shape) < 2 or any(a != b and a != 1 and b != 1 for a, b in zip(x_batch, weight_batch, strict=True)):
            raise ValueError(
                f"{_OP}: x has shape {list(x_shape)}, but must be [..., M, K] with leading axes that broadcast "
                f"against those of weight, {list(weight_shape)}"
            )
        own = [axis for axis in range(rank) if weight_batch[axis] != 1]
        self.order = [*own, *(axis for axis in range(rank + 2) if axis not in own)]
        self.leading = [*(a if b == 1 else b for a, b in zip(x_batch, weight_batch, strict=True)), x_shape[-2]]
        self.batches = prod(weight_batch)
        self.rows = prod([self.leading[axis] for axis in self.order[len(own) : -1]])

    def fold(self, rows: torch.Tensor) -> torch.Tensor:
        length = rows.shape[-1]
        return rows.expand(*self.leading, length).permute(self.order).reshape(self.batches, self.rows, length)

    def unfold(self, y: torch.Tensor) -> torch.Tensor:
        y = y.view(*(self.leading[axis] for axis in self.order[:-1]), y.shape[-1])
        return y.permute([self.order.index(axis) for axis in range(y.ndim)]).contiguous()


def check_layer(op: str, weight: MXTensor, bias: torch.Tensor | None) -> torch.Size:
    """Returns the weight's shape."""
    if not isinstance(weight, MXTensor):
        raise TypeError(f"{op}: weight is a {type(weight)}, but must be an MXTensor, as mx.quantize returns")
    shape = weight.shape
    if len(shape) < 2 or shape[-1] % BLOCK:
        raise ValueError(f"{op}: weight has shape {list(shape)}, but must be [..., N, K], with K a multiple of {BLOCK}")
    if bias is not None:
        check_tensor(op, "bias", bias, *FLOAT_DTYPES)
        if bias.shape != shape[-2:-1] and bias.shape != shape[:-1]:
            raise ValueError(
                f"{op}: bias has shape {list(bias.shape)}, but must have an entry for each row of weight, {list(shape)}"
            )
    return shape


def _default_dtype(x: torch.Tensor) -> torch.dtype:
    device = "cuda" if x.is_cuda else "cpu"
    if torch.is_autocast_enabled(device):
        return torch.get_autocast_dtype(device)
    return x.dtype if x.dtype != torch.uint8 else torch.float32


def linear(
    x: torch.Tensor | MXTensor, weight: MXTensor, bias: torch.Tensor | None = None, *, dtype: torch.dtype | None = None
) -> torch.Tensor:
    """`x @ weightᵀ + bias`, straight from the packed bytes, with sums in float32.

    It is differentiable in a float `x` and in `bias`. Backward reads the same packed weight and keeps nothing else.

    Args:
        x: `[..., K]` in float32, float16 or bfloat16, which is never quantized, or an `MXTensor`.
        weight: `[N, K]`, with K a multiple of 32. `[..., N, K]` broadcasts against `x [..., M, K]` as in `matmul`.
        bias: `[N]`, or the shape of `weight` without K, in any of the three float dtypes.
        dtype: of the result. By default it is autocast's, or else that of a float `x`, or else float32.
    """
    shape = check_layer(_OP, weight, bias)
    if isinstance(x, MXTensor):
        rows, x_scales, x_format = x.data, x.scales, x.format
    else:
        check_tensor(_OP, "x", x, *FLOAT_DTYPES)
        rows, x_scales, x_format = x, None, ""
    refuse_tangents(_OP, rows, bias)
    x_shape = x.shape
    if not x_shape or x_shape[-1] != shape[-1]:
        raise ValueError(f"{_OP}: x has shape {list(x_shape)}, but must end in the K of weight, {list(shape)}")
    dtype = dtype or _default_dtype(rows)
    check_float_dtype(_OP, dtype)

    data, scales = weight.data, weight.scales
    if len(shape) == 2 or (len(shape) == len(x_shape) == 3 and shape[0] == x_shape[0]):
        y: torch.Tensor = _forward(rows, bias, data, scales, weight.format, dtype, x_scales, x_format)
        return y
    batching = _Batching(x_shape, shape)
    x_scales = None if x_scales is None else batching.fold(x_scales)
    bias = bias if bias is None or bias.ndim == 1 else bias.flatten(0, -2)
    data, scales = data.flatten(0, -3), scales.flatten(0, -3)
    return batching.unfold(_forward(batching.fold(rows), bias, data, scales, weight.format, dtype, x_scales, x_format))
