"""Clipped SwiGLU as a PyTorch operator, for autograd, torch.compile and torch.export."""

from typing import Any

import torch

from ._operators import check_one_device, define, define_gradient, refuse_tangents
from .ops import swiglu as kernels

__all__ = ["clipped_swiglu"]

_ARGUMENTS = (
    "Tensor x, Tensor? group_index, *, int dim, float alpha, float limit, float bias, bool interleaved, int clamp_mode"
)


def _write_into(out: torch.Tensor, x: torch.Tensor, group_index: torch.Tensor | None, **options: Any) -> None:
    kernels.clipped_swiglu(x, group_index, out=out, **options)


def _fake_forward(x: torch.Tensor, group_index: torch.Tensor | None, *, dim: int, **options: object) -> torch.Tensor:
    """Checks only what the shape depends on: the kernel checks the rest when it runs."""
    check_one_device("clipped_swiglu", x=x, group_index=group_index)
    shape = list(x.shape)
    torch._check_value(-x.ndim <= dim < x.ndim, lambda: f"clipped_swiglu: dim is {dim}, but x has rank {len(shape)}")
    torch._check_value(shape[dim] % 2 == 0, lambda: f"clipped_swiglu: the extent of x along dim {dim} must be even")
    shape[dim] //= 2
    return x.new_empty(shape)


def _fake_into(out: torch.Tensor, x: torch.Tensor, group_index: torch.Tensor | None, **options: object) -> None:
    check_one_device("clipped_swiglu", x=x, group_index=group_index, out=out)


def _save_input(ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: dict[str, object], output: object) -> None:
    ctx.save_for_backward(*inputs)
    ctx.options = keyword_only_inputs


def _differentiate(ctx: Any, grad_y: torch.Tensor) -> tuple[torch.Tensor, None]:
    return _backward(grad_y, *ctx.saved_tensors, **ctx.options), None


_forward = define(f"clipped_swiglu({_ARGUMENTS}) -> Tensor", kernels.clipped_swiglu, _fake_forward)
_forward_into = define(f"clipped_swiglu_into(Tensor(a!) out, {_ARGUMENTS}) -> ()", _write_into, _fake_into)
_backward = define(
    f"clipped_swiglu_grad(Tensor grad_y, {_ARGUMENTS}) -> Tensor",
    kernels.clipped_swiglu_grad,
    lambda grad_y, x, group_index, **options: x.new_empty(x.shape),
)
define_gradient(_forward, _save_input, _differentiate, _backward)


def clipped_swiglu(
    x: torch.Tensor,
    group_index: torch.Tensor | None = None,
    *,
    dim: int = -1,
    alpha: float = 1.702,
    limit: float = 7.0,
    bias: float = 1.0,
    interleaved: bool = True,
    clamp_mode: int = 0,
    out: torch.Tensor | None = None,
) -> torch.Tensor:
    """The activation of gpt-oss, in one pass. It halves `x` along `dim`, and saves only its input for backward.

    With a gate `a` and a linear value `b`, and `B = clamp(b, -limit, limit)`:

        clamp_mode 0:  A * sigmoid(alpha * A) * (B + bias),  where A = min(a, limit)
        clamp_mode 1:  min(a * sigmoid(a), limit) * B

    Args:
        x: float32, float16 or bfloat16, of rank 1 to 8.
        group_index: int64 counts of rows, on the device of `x`. A row is an index of the axes before `dim`, and the
            rows past the counts' sum become zero.
        interleaved: whether `a` and `b` are neighbours in row-major order, or else the two halves along `dim`.
        out: where to write the result. As in PyTorch, it cannot be used while gradients are recorded.
    """
    refuse_tangents("clipped_swiglu", x)
    options = {
        "dim": dim,
        "alpha": alpha,
        "limit": limit,
        "bias": bias,
        "interleaved": interleaved,
        "clamp_mode": clamp_mode,
    }
    if out is None:
        y: torch.Tensor = _forward(x, group_index, **options)
        return y
    if torch.is_grad_enabled() and (x.requires_grad or out.requires_grad):
        raise RuntimeError("clipped_swiglu: out= is not differentiable, but x or out requires a gradient")
    _forward_into(out, x, group_index, **options)
    return out
