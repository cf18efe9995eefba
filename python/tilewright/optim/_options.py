"""Checks of a parameter group's options. They run again at every step, since schedulers and users assign them."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import torch

Group = dict[str, Any]


def number(name: str, value: Any, *, below: float = math.inf) -> float:
    """The value as a float that is at least 0 and below the limit."""
    try:
        result = float(value.detach() if isinstance(value, torch.Tensor) else value + 0.0)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"{name} is {value!r}, but must be a number or a tensor of one element") from None
    if not 0 <= result < below:
        expected = "finite and 0 or more" if below == math.inf else f"at least 0 and below {below:g}"
        raise ValueError(f"{name} is {result}, but must be {expected}")
    return result


def learning_rate(group: Group) -> float | torch.Tensor:
    """A tensor on a GPU stays one, unread: reading it would wait for the device and freeze it in a captured graph."""
    lr = group["lr"]
    if not isinstance(lr, torch.Tensor) or lr.is_cpu:
        return number("lr", lr)
    if lr.numel() != 1:
        raise ValueError(f"lr has shape {list(lr.shape)}, but must hold exactly one element")
    return lr


def betas(group: Group) -> dict[str, float]:
    try:
        first, second = group["betas"]
    except (TypeError, ValueError):
        raise ValueError(f"betas is {group['betas']!r}, but must be a pair of numbers") from None
    return {"beta1": number("betas[0]", first, below=1), "beta2": number("betas[1]", second, below=1)}


def amounts(group: Group, *names: str) -> dict[str, float]:
    return {name: number(name, group[name]) for name in names}


def whole_number(group: Group, name: str) -> int:
    value = group[name]
    if not isinstance(value, int) or not 0 <= value < 2**63:
        raise ValueError(f"{name} is {value!r}, but must be a whole number from 0 to 2^63 - 1")
    return value


def choice(group: Group, name: str, choices: Collection[object]) -> int:
    """The option's place among the choices."""
    if group[name] not in choices:
        raise ValueError(f"{name} is {group[name]!r}, but must be {' or '.join(map(repr, choices))}")
    return list(choices).index(group[name])


def refuse(group: Group, name: str, reason: str) -> None:
    if group.get(name):
        raise ValueError(f"{name} is {group[name]!r}, but must be False: {reason}")


def require_defaults(given: Mapping[str, object], defaults: Mapping[str, tuple[object, str]]) -> None:
    """For another library's arguments. Each has the value that asks for nothing, and a reason to refuse others."""
    for name, value in given.items():
        if name not in defaults:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        if value != defaults[name][0]:
            raise ValueError(f"{name} is {value!r:.60}, but must be {defaults[name][0]!r}: {defaults[name][1]}")
