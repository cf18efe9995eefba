from collections.abc import Mapping
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import ParamsT

from . import _options
from ._base import FusedOptimizer, zeros
from ._batch import Additions, Batch, Call, Fields, Span, State
from ._checkpoint import saved_floats, saved_steps
from ._options import Group
from ._ranks import Partition, Spread

_GRAD_NORM, _MOMENTS, _APPLY = 1, 2, 4  # tw_lamb_stage
_SUMS = 5  # TW_LAMB_SUMS


def _home(group: Group) -> torch.device:
    """Where the group's step count lives."""
    return torch.device(group["params"][0].device if group["params"] else "cpu")


def _by_place(calls: list[Call]) -> dict[tuple[torch.device, Spread | None], list[Call]]:
    places: dict[tuple[torch.device, Spread | None], list[Call]] = {}
    for call in calls:
        places.setdefault((call.batch.device, call.batch.spread), []).append(call)
    return places


def _advance_sharded_moments(calls: list[Call]) -> None:
    """Leaves each call ready to apply, with the norms of whole tensors. All that are spread alike share a reduction."""
    for (device, spread), alike in _by_place(calls).items():
        if spread is None:
            continue
        counts = [len(call.batch.params) for call in alike]
        sums = torch.zeros(sum(counts), _SUMS, dtype=torch.float32, device=device)
        for call, rows in zip(alike, sums.split(counts), strict=True):
            call.run_stage(stages=_MOMENTS, sums=rows)
            call.fields |= {"stages": _APPLY, "sums": rows}
        spread.add_up(sums)


class Lamb(FusedOptimizer):
    """timm's `Lamb`, fused, with deterministic norms and no temporary the size of a parameter.

    It takes timm's arguments, and like timm counts steps for each group, not for each parameter. `foreach`,
    `capturable` and `fused` change nothing. Except for the last, each of these can also be set for one group:

    Args:
        maximize: Negates the gradients.
        stochastic_rounding: Whether 16-bit parameters round stochastically, so that small updates add up.
        seed: Of that rounding. Data-parallel replicas must share it.
        process_group: The ranks, if each is given only some of the parameters, as under `ZeroRedundancyOptimizer`.
            Clipping then goes by all their gradients. DDP and DTensors need none.
    """

    _operator = "lamb_step"
    _state_keys: ClassVar[Mapping[str, str]] = {"m": "exp_avg", "v": "exp_avg_sq"}
    _own_options = (*FusedOptimizer._own_options, "maximize", "capturable", "fused")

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
        process_group: "torch.distributed.ProcessGroup | None" = None,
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
        self.process_group = process_group

    @property
    def process_group(self) -> "torch.distributed.ProcessGroup | None":
        return self._partition.group if self._partition else None

    @process_group.setter
    def process_group(self, group: "torch.distributed.ProcessGroup | None") -> None:
        self._partition = None if group is None else Partition(group)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_partition": self._partition}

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

    def _read_group(self, saved: Group, current: Group) -> Group:
        return super()._read_group(saved, current) | {"step": saved_steps({"step": 0} | saved, _home(current))}

    def _exported_options(self, group: Group) -> Group:
        if group["maximize"]:
            raise ValueError("maximize is True, but timm's Lamb has no such option")
        return super()._exported_options(group) | {"step": torch.as_tensor(group["step"]).to("cpu", torch.float32)}

    def _batches(self, span: Span, additions: Additions) -> list[Batch]:
        """A group ends with a batch, empty if need be, on the device of its step count, which it advances."""
        group = self.param_groups[span.group_number]
        home = _home(group)
        if not isinstance(group["step"], torch.Tensor) or group["step"].dtype != torch.int32:
            group["step"] = saved_steps(group, home)
        group["step"] = group["step"].to(home)
        batches = sorted(super()._batches(span, additions), key=lambda batch: batch.device == home)
        if not batches or batches[-1].device != home:
            batches.append(Batch(group, span.group_number, span.first_id, home))
        return batches

    def _state_fields(self, batch: Batch, additions: Additions) -> Fields:
        return super()._state_fields(batch, additions) | {"step": batch.group["step"].to(batch.device)}

    def _update(self, calls: list[Call]) -> None:
        for call, following in pairwise(calls):
            call.fields["advance_steps"] = call.batch.group is not following.batch.group
        clips = any("max_grad_norm" in call.fields for call in calls)
        shares_clipping = clips and (len(calls) > 1 or self._partition)
        if not shares_clipping and not any(call.batch.spread for call in calls):
            super()._update(calls)
            return
        if clips:
            squares = self._grad_squares(calls)
        else:
            for call in calls:
                call.check()
        for call in calls:
            call.fields |= {
                "stages": _MOMENTS | _APPLY,
                "grad_squares": squares.to(call.batch.device) if clips else None,
            }
        _advance_sharded_moments(calls)
        for call in calls:
            call.run()

    def _grad_squares(self, calls: list[Call]) -> torch.Tensor:
        """Over every group, device and rank. Measuring it checks each call, and writes nothing that lasts."""
        parts = {place: torch.zeros((), dtype=torch.float32, device=place[0]) for place in _by_place(calls)}
        for call in calls:
            call.run_stage(
                stages=_GRAD_NORM, max_grad_norm=1.0, grad_squares=parts[call.batch.device, call.batch.spread]
            )
        for (_, spread), part in parts.items():
            if spread:
                spread.add_up(part)
        total, *others = parts.values()
        for other in others:
            total += other.to(total.device)
        return self._partition.total(total) if self._partition else total
