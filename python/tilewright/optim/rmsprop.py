from collections.abc import Mapping
from typing import ClassVar

import torch
from torch.optim.optimizer import ParamsT

from . import _options
from ._base import FusedOptimizer, no_steps, zeros
from ._batch import Batch, Fields, State
from ._checkpoint import saved_floats, saved_steps
from ._options import Group


class CenteredRMSprop(FusedOptimizer):
    """`torch.optim.RMSprop(centered=True)` in one pass, with the variance clamped at 0, so that its root is never NaN.

    It takes torch's arguments. `foreach`, `capturable` and `fused` change nothing; `centered=False` and
    `differentiable` are refused. Each of these can also be set for one group:

    Args:
        formula: "torch", or "cann" for `tilewright.ops.apply_centered_rms_prop`'s, which is TensorFlow's: `eps` inside
            the root, and `lr` inside the momentum buffer.
        stochastic_rounding: Whether 16-bit parameters round stochastically, so that small updates add up.
        seed: Of that rounding. Data-parallel replicas must share it.
    """

    _operator = "rmsprop_step"
    _state_keys: ClassVar[Mapping[str, str]] = {
        "means": "grad_avg",
        "squares": "square_avg",
        "velocities": "momentum_buffer",
        "steps": "step",
    }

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

    def _read_options(self, group: Group) -> Fields:
        _options.choice(group, "centered", (True,))
        alpha = _options.number("alpha", group["alpha"])
        if alpha > 1:
            raise ValueError(f"alpha is {alpha}, but must be from 0 to 1")
        formula = _options.choice(group, "formula", ("torch", "cann"))
        return {**_options.amounts(group, "eps", "weight_decay", "momentum"), "rho": alpha, "formula": formula}

    def _fresh_state(self, param: torch.Tensor, group: Group) -> State:
        return {"step": no_steps(param.device), "square_avg": zeros(param), "grad_avg": zeros(param)}

    def _state_fields(self, batch: Batch) -> Fields:
        if batch.group["momentum"] > 0:  # It may have been turned on since the first step.
            for param, state in zip(batch.params, batch.states, strict=True):
                if "momentum_buffer" not in state:
                    state["momentum_buffer"] = zeros(param)
        return super()._state_fields(batch)

    def _read_state(self, saved: State, param: torch.Tensor, group: Group) -> State:
        keys = ["square_avg", "grad_avg"] + ["momentum_buffer"] * ("momentum_buffer" in saved)
        return {"step": saved_steps(saved, param.device)} | saved_floats(saved, param, *keys)
