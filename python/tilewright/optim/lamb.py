from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import ClassVar

import torch
from torch.optim.optimizer import ParamsT

from . import _options
from ._base import FusedOptimizer, zeros
from ._batch import Batch, Call, Fields, State
from ._checkpoint import saved_floats, saved_steps
from ._options import Group

_GRAD_NORM, _MOMENTS, _APPLY = 1, 2, 4  # tw_lamb_stage


class Lamb(FusedOptimizer):
    """timm's `Lamb`, fused, with deterministic norms and no temporary the size of a parameter.

    It takes timm's arguments, and like timm counts steps for each group, not for each parameter. `foreach`,
    `capturable` and `fused` change nothing. Each of these can also be set for one group:

    Args:
        maximize: Negates the gradients.
        stochastic_rounding: Whether 16-bit parameters round stochastically, so that small updates add up.
        seed: Of that rounding. Data-parallel replicas must share it.
    """

    _operator = "lamb_step"
    _state_keys: ClassVar[Mapping[str, str]] = {"m": "exp_avg", "v": "exp_avg_sq"}

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
        grad_averaging: bool = True,
        max_grad_norm: float | None = 1.0,
        trust_clip: bool = False,
        always_adapt: bool = False,
        caution: bool = False,
        decoupled_decay: bool = False,
        corrected_weight_decay: bool = False,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        fused: bool | None = None,
        maximize: bool = False,
        stochastic_rounding: bool = True,
        seed: int = 0,
    ) -> None:
        defaults = {
            "lr": lr,
            "bias_correction": bias_correction,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "grad_averaging": grad_averaging,
            "max_grad_norm": max_grad_norm,
            "trust_clip": trust_clip,
            "always_adapt": always_adapt,
            "caution": caution,
            "decoupled_decay": decoupled_decay,
            "corrected_weight_decay": corrected_weight_decay,
            "max_lr_snapshot": _options.number("lr", lr),
            "foreach": foreach,
            "capturable": capturable,
            "fused": fused,
            "maximize": maximize,
            "stochastic_rounding": stochastic_rounding,
            "seed": seed,
        }
        super().__init__(params, defaults)

    def _read_options(self, group: Group) -> Fields:
        fields: Fields = {**_options.betas(group), **_options.amounts(group, "eps", "weight_decay")}
        fields |= {name: group[name] for name in ("trust_clip", "always_adapt", "caution", "decoupled_decay")}
        fields |= {f"no_{name}": not group[name] for name in ("bias_correction", "grad_averaging")}
        if group["max_grad_norm"] is not None:
            fields |= _options.amounts(group, "max_grad_norm")
            if not fields["max_grad_norm"]:
                raise ValueError("max_grad_norm is 0, but must be above 0, or None for no clipping")
        if group["corrected_weight_decay"]:
            if not group["decoupled_decay"]:
                raise ValueError("corrected_weight_decay is True, but it needs decoupled_decay=True")
            if not group["max_lr_snapshot"] > 0:
                raise ValueError("lr is 0, but with corrected_weight_decay it must start as the peak learning rate")
            fields["max_lr"] = group["max_lr_snapshot"]
        return fields

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        param_group["step"] = saved_steps({"step": 0} | param_group, torch.device("cpu"))

    def _fresh_state(self, param: torch.Tensor, group: Group) -> State:
        return {"exp_avg": zeros(param), "exp_avg_sq": zeros(param)}

    def _read_state(self, saved: State, param: torch.Tensor, group: Group) -> State:
        return saved_floats(saved, param, "exp_avg", "exp_avg_sq")

    def _batches(self, newcomers: list[torch.Tensor]) -> Iterable[Batch]:
        """A group ends with a batch, empty if need be, on the device of its step count, which it advances."""
        batches = {(batch.group_number, batch.device): batch for batch in super()._batches(newcomers)}
        homes = []
        for number, group in enumerate(self.param_groups):
            device = group["params"][0].device if group["params"] else torch.device("cpu")
            if not isinstance(group["step"], torch.Tensor) or group["step"].dtype != torch.int32:
                group["step"] = saved_steps(group, device)
            group["step"] = group["step"].to(device)
            homes.append(batches.pop((number, device), None) or Batch(group, number, 0, device))
        return [*batches.values(), *homes]

    def _state_fields(self, batch: Batch) -> Fields:
        step = batch.group["step"]
        return super()._state_fields(batch) | {
            "step": step.to(batch.device),
            "advance_steps": step.device == batch.device,
        }

    def _update(self, calls: list[Call]) -> None:
        if len(calls) == 1 or not any("max_grad_norm" in call.fields for call in calls):
            super()._update(calls)
            return
        # The norm spans every group and device. Measuring it checks each call, and writes nothing that lasts.
        squares = {call.batch.device: torch.zeros((), dtype=torch.float32, device=call.batch.device) for call in calls}
        for call in calls:
            measuring = {"stages": _GRAD_NORM, "max_grad_norm": 1.0, "grad_squares": squares[call.batch.device]}
            replace(call, fields=call.fields | measuring).run()
        total, *others = squares.values()
        for other in others:
            total += other.to(total.device)
        for call in calls:
            call.fields |= {"stages": _MOMENTS | _APPLY, "grad_squares": total.to(call.batch.device)}
            call.run()
