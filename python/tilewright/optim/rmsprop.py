from collections.abc import Mapping
from typing import ClassVar

import torch
from torch.optim.optimizer import ParamsT

from . import _options
from ._backward import BackwardOptimizer
from ._base import no_steps, zeros
from ._batch import Additions, Batch, Fields, State
from ._checkpoint import saved_floats, saved_steps
from ._options import Group


def _require_torch_momentum(group: Group) -> None:
    if group["formula"] != "torch" and group["momentum"]:
        raise ValueError("formula is 'cann', whose momentum buffer includes lr, so it cannot be exchanged with torch's")


class CenteredRMSprop(BackwardOptimizer):
    """`torch.optim.RMSprop(centered=True)` in one pass, with the variance clamped at 0, so that its root is never NaN.

    It takes torch's arguments. `foreach`, `capturable` and `fused` change nothing; `centered=False` and
    `differentiable` are refused. Except for the last, each of these can also be set for one group:

    Args:
        formula: "torch", or "cann" for `tilewright.ops.apply_centered_rms_prop`'s, which is TensorFlow's: `eps` inside
            the root, and `lr` inside the momentum buffer.
        stochastic_rounding: Whether 16-bit parameters round stochastically, so that small updates add up.
        seed: Of that rounding. Data-parallel replicas must share it.
        step_in_backward: Uses and frees each gradient as soon as backward has completed it.
    """

    _operator = "rmsprop_step"
    _state_keys: ClassVar[Mapping[str, str]] = {
        "means": "grad_avg",
        "squares": "square_avg",
        "velocities": "momentum_buffer",
        "steps": "step",
    }
    _own_options = (*BackwardOptimizer._own_options, "formula", "fused")

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = True,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        *,
        fused: bool | None = None,
        formula: str = "torch",
        stochastic_rounding: bool = True,
        seed: int = 0,
        step_in_backward: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
            "formula": formula,
            "stochastic_rounding": stochastic_rounding,
            "seed": seed,
        }
        super().__init__(params, defaults)
        self.step_in_backward = step_in_backward

    def _read_options(self, group: Group) -> Fields:
        _options.choice(group, "centered", (True,))
        for name in ("lr_in_momentum", "decoupled_decay", "caution"):
            _options.refuse(group, name, "it is an option of timm's RMSpropTF, which is another algorithm")
        alpha = _options.number("alpha", group["alpha"])
        if alpha > 1:
            raise ValueError(f"alpha is {alpha}, but must be from 0 to 1")
        formula = _options.choice(group, "formula", ("torch", "cann"))
        return {**_options.amounts(group, "eps", "weight_decay", "momentum"), "rho": alpha, "formula": formula}

    def _fresh_state(self, param: torch.Tensor, group: Group) -> State:
        return {"step": no_steps(param.device), "square_avg": zeros(param), "grad_avg": zeros(param)}

    def _state_fields(self, batch: Batch, additions: Additions) -> Fields:
        if batch.group["momentum"] > 0:  # It may have been turned on since the first step.
            for param, state in zip(batch.params, batch.states, strict=True):
                if "momentum_buffer" not in state:
                    state["momentum_buffer"] = zeros(param)
                    additions.append((state, "momentum_buffer"))
        return super()._state_fields(batch, additions)

    def _read_group(self, saved: Group, current: Group) -> Group:
        group = super()._read_group(saved, current)
        if "formula" not in saved:
            _require_torch_momentum(group)
        return group

    def _exported_options(self, group: Group) -> Group:
        _require_torch_momentum(group)
        return super()._exported_options(group)

    def _read_state(self, saved: State, param: torch.Tensor, group: Group) -> State:
        keys = ["square_avg", "grad_avg"] + ["momentum_buffer"] * ("momentum_buffer" in saved)
        return {"step": saved_steps(saved, param.device)} | saved_floats(saved, param, *keys)
