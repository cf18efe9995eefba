"""ClippedSwiglu and ClippedSwigluGrad. `tilewright.clipped_swiglu` is the differentiable form."""

import torch

from .. import _call
from .._memory import new_output


def _run(op: str, output: str, out: torch.Tensor | None, x: torch.Tensor, **fields: object) -> torch.Tensor:
    if out is None:
        (described,) = _call.infer(op, x=x, **fields)
        out = new_output(described.shape, x.dtype, x.device)
    _call.run(op, x=x, **fields, **{output: out})
    return out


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
    """Returns `y`, which is `out` if that is given. `tilewright.clipped_swiglu` describes the arguments."""
    return _run(
        "clipped_swiglu",
        "y",
        out,
        x,
        group_index=group_index,
        dim=dim,
        alpha=alpha,
        limit=limit,
        bias=bias,
        interleaved=interleaved,
        clamp_mode=clamp_mode,
    )


def clipped_swiglu_grad(
    grad_y: torch.Tensor,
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
    """Returns `grad_x`, which is `out` if that is given. A value at its limit has a gradient, and one beyond has 0."""
    return _run(
        "clipped_swiglu_grad",
        "grad_x",
        out,
        x,
        grad_y=grad_y,
        group_index=group_index,
        dim=dim,
        alpha=alpha,
        limit=limit,
        bias=bias,
        interleaved=interleaved,
        clamp_mode=clamp_mode,
    )
