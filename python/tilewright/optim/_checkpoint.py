"""Reads an optimizer's state_dict, checking all of it before anything is replaced."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._batch import State, parameter_name
from ._options import Group

FORMAT_VERSION = 1  # Kept in each parameter group, which every checkpointing tool carries along.


def saved_tensor(
    saved: State, key: str, shape: Sequence[int], dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    value = saved.get(key)
    if not isinstance(value, torch.Tensor):
        raise ValueError(f"{key} is {value!r:.40}, but must be a tensor")
    if value.shape != tuple(shape):
        raise ValueError(f"{key} has shape {list(value.shape)}, but must have shape {list(shape)}")
    if value.dtype != dtype and not (value.is_floating_point() and dtype.is_floating_point):
        raise ValueError(f"{key} has dtype {value.dtype}, but must be {dtype}")
    return value.detach().to(device, dtype, copy=True, memory_format=torch.contiguous_format)


def saved_floats(saved: State, param: torch.Tensor, *keys: str) -> State:
    return {key: saved_tensor(saved, key, param.shape, torch.float32, param.device) for key in keys}


def saved_steps(saved: State, device: torch.device) -> torch.Tensor:
    value = saved.get("step")
    count = value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value
    if not isinstance(count, int | float) or not 0 <= count < 2**31 or count != int(count):
        raise ValueError(f"step is {value!r:.40}, but must be a whole number from 0 to 2^31 - 1")
    return torch.tensor(int(count), dtype=torch.int32, device=device)


def _read_group(saved: Group, current: Group, number: int) -> Group:
    version = saved.get("format_version", FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise ValueError(
            f"group {number} has format_version {version!r}, "
            f"but this release reads {FORMAT_VERSION}: upgrade tilewright"
        )
    if len(saved["params"]) != len(current["params"]):
        raise ValueError(
            f"group {number} has {len(saved['params'])} parameters, but the optimizer's has {len(current['params'])}"
        )
    return current | saved


def read_checkpoint(
    checkpoint: dict[str, Any],
    current_groups: list[Group],
    check_options: Callable[[Group], object],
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
        group = _read_group(saved, current, number)
        check_options(group)
        groups.append(group)
        for place, (key, param) in enumerate(zip(saved["params"], current["params"], strict=True)):
            if state := checkpoint["state"].get(key):
                try:
                    states[param] = read_state(state, param, group)
                except ValueError as error:
                    raise ValueError(f"in the state of {parameter_name(current, number, place)}, {error}") from None
    return groups, states
