"""Registers functions as PyTorch operators, so that autograd, torch.compile and torch.export can see them."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch

Operator = Callable[..., Any]

_library = torch.library.Library("tilewright", "FRAGMENT")


def define(schema: str, kernel: Operator, fake: Operator) -> Any:
    """Returns `torch.ops.tilewright.NAME.default`. `fake` gives its outputs' shapes without touching data."""
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    operator = getattr(torch.ops.tilewright, name).default
    _library.impl(operator, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(operator, fake, lib=_library)
    return operator


def define_gradient(operator: Any, save: Operator, differentiate: Operator, backward_operator: Any) -> None:
    """`differentiate` calls `backward_operator`, which itself refuses to be differentiated."""

    def refuse(ctx: object, *grads: object) -> NoReturn:
        raise NotImplementedError(f"{operator.name()} has no second derivative")

    torch.library.register_autograd(operator, differentiate, setup_context=save, lib=_library)
    torch.library.register_autograd(backward_operator, refuse, lib=_library)


def refuse_tangents(op: str, *tensors: torch.Tensor | None) -> None:
    """PyTorch would silently give a registered operator a forward-mode derivative of zero."""
    for tensor in tensors:
        if tensor is not None and torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
            raise NotImplementedError(f"{op} has no forward-mode derivative")


def check_one_device(op: str, **tensors: torch.Tensor | None) -> None:
    """For a fake. A single meta operand sends a call there, and its real outputs would be left unwritten."""
    (first, device), *others = ((name, tensor.device) for name, tensor in tensors.items() if tensor is not None)
    for name, other in others:
        if other != device:
            raise ValueError(f"{op}: {name} is on {other}, but must be on the device of {first}, {device}")
