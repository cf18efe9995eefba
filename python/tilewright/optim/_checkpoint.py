"""Reads an optimizer's state_dict, checking all of it before anything is replaced."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from . import _sharding
from ._batch import State, parameter_name
from ._options import Group

FORMAT_VERSION = 1  # Kept in each parameter group, which every checkpointing tool carries along.

# Whoever implements one of these algorithms has its option, and none of those above it.
_TELLING_OPTIONS = {"LAMB": "grad_averaging", "RMSprop": "centered", "AdamW": "betas"}


def checked_tensor(saved: State, key: str, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """Any float dtype passes for another."""
    value = saved.get(key)
    if not isinstance(value, torch.Tensor):
        raise ValueError(f"{key} is {value!r:.40}, but must be a tensor")
    if value.shape != tuple(shape):
        raise ValueError(f"{key} has shape {list(value.shape)}, but must have shape {list(shape)}")
    if value.dtype != dtype and not (value.is_floating_point() and dtype.is_floating_point):
        raise ValueError(f"{key} has dtype {value.dtype}, but must be {dtype}")
    if value.is_meta or value.layout != torch.strided:
        raise ValueError(f"{key} has layout {value.layout} on {value.device}, but must be dense and hold data")
    return value


def saved_part(saved: State, key: str, param: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A copy of this rank's part of a tensor that has the parameter's shape."""
    part = _sharding.own_part(param, checked_tensor(saved, key, param.shape, dtype))
    return part.to(param.device, dtype, copy=True, memory_format=torch.contiguous_format)


def saved_floats(saved: State, param: torch.Tensor, *keys: str) -> State:
    return {key: saved_part(saved, key, param, torch.float32) for key in keys}


def saved_steps(saved: State, device: torch.device) -> torch.Tensor:
    value = saved.get("step")
    count = value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value
    if not isinstance(count, int | float) or not 0 <= count < 2**31 or count != int(count):
        raise ValueError(f"step is {value!r:.40}, but must be a whole number from 0 to 2^31 - 1")
    return torch.tensor(int(count), dtype=torch.int32, device=device)


def _algorithm(group: Group) -> str:
    return next((name for name, option in _TELLING_OPTIONS.items() if option in group), "another optimizer")


def _check_group(saved: Group, current: Group) -> None:
    version = saved.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise ValueError(f"format_version is {version!r}, but this release reads {FORMAT_VERSION}: upgrade tilewright")
    if _algorithm(saved) != _algorithm(current):
        raise ValueError(f"the options are those of {_algorithm(saved)}, but must be those of {_algorithm(current)}")
    count = len(saved.get("params", ()))
    if count != len(current["params"]):
        raise ValueError(f"there are {count} parameters, but the optimizer's group has {len(current['params'])}")


def merged_options(saved: Group, current: Group) -> Group:
    """Saved options win, and the others stay. So does the form of lr: a captured step needs its tensor on the GPU."""
    group, lr = current | saved, current["lr"]
    if isinstance(lr, torch.Tensor):
        return group | {"lr": torch.as_tensor(group["lr"], dtype=lr.dtype, device=lr.device)}
    return group | {"lr": group["lr"].item() if isinstance(group["lr"], torch.Tensor) else group["lr"]}


def saved_states(checkpoint: dict[str, Any]) -> Iterator[tuple[int, int, object]]:
    """The group number, the place in that group and the checkpoint's key, for each parameter that has state."""
    for number, saved in enumerate(checkpoint["param_groups"]):
        yield from ((number, place, key) for place, key in enumerate(saved["params"]) if checkpoint["state"].get(key))


def read_checkpoint(
    checkpoint: dict[str, Any],
    current_groups: list[Group],
    read_group: Callable[[Group, Group], Group],
    read_state: Callable[[State, torch.Tensor, Group], State],
) -> tuple[list[Group], dict[torch.Tensor, State]]:
    """The groups to load, and each parameter's state."""
    if missing := {"state", "param_groups"} - checkpoint.keys():
        raise ValueError(f"the checkpoint lacks {' and '.join(sorted(missing))}, so it is no optimizer's state_dict")
    if len(checkpoint["param_groups"]) != len(current_groups):
        raise ValueError(
            f"the checkpoint has {len(checkpoint['param_groups'])} parameter groups, "
            f"but the optimizer has {len(current_groups)}"
        )
    groups, states = [], {}
    for number, (saved, current) in enumerate(zip(checkpoint["param_groups"], current_groups, strict=True)):
        try:
            _check_group(saved, current)
            groups.append(read_group(saved, current))
        except ValueError as error:
            raise ValueError(f"in the checkpoint's group {number}, {error}") from None
    for number, place, key in saved_states(checkpoint):
        param, state = current_groups[number]["params"][place], checkpoint["state"][key]
        try:
            if not isinstance(state, Mapping):
                raise ValueError(f"a dict is expected, but there is {state!r:.40}")
            states[param] = read_state(dict(state), param, groups[number])
        except ValueError as error:
            name = parameter_name(current_groups[number], number, place)
            raise ValueError(f"in the state of {name}, {error}") from None
    return groups, states
