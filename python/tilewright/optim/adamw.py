from collections.abc import Mapping
from typing import ClassVar

import torch
from torch.optim.optimizer import ParamsT

from ..ops.adamw import BLOCK, RULES
from . import _options
from ._base import FusedOptimizer, no_steps, zeros
from ._batch import Batch, Fields, State
from ._checkpoint import saved_floats, saved_steps, saved_tensor
from ._options import Group

_SIGNED_ZERO_CODE = 127


class AdamW8bit(FusedOptimizer):
    """`torch.optim.AdamW` with 8-bit moments: a quarter of the state, and a faster step.

    It takes torch's arguments. `foreach`, `capturable` and `fused` change nothing; `amsgrad` and `differentiable` are
    refused. Each of these can also be set for one group:

    Args:
        min_8bit_size: Smaller tensors keep float32 moments.
        optim_bits: 32 keeps float32 moments for every tensor.
        rule: "stable", or "cann" for the arithmetic of `tilewright.ops.apply_adam_w_quant`.
        stochastic_rounding: Whether 16-bit parameters round stochastically, so that small updates add up.
        seed: Of the dither. Data-parallel replicas must share it.
    """

    _operator = "adamw"
    _state_keys: ClassVar[Mapping[str, str]] = {
        "m": "m_codes",
        "v": "v_codes",
        "absmax_m": "m_absmax",
        "absmax_v": "v_absmax",
        "steps": "step",
    }

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1e-3,
        betas: tuple[float | torch.Tensor, float | torch.Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        min_8bit_size: int = 4096,
        optim_bits: int = 8,
        rule: str = "stable",
        stochastic_rounding: bool = True,
        seed: int = 0,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "min_8bit_size": min_8bit_size,
            "optim_bits": optim_bits,
            "rule": rule,
            "stochastic_rounding": stochastic_rounding,
            "seed": seed,
        }
        super().__init__(params, defaults)

    def _read_options(self, group: Group) -> Fields:
        _options.refuse(group, "amsgrad", "the 8-bit format has no room for a third moment")
        _options.whole_number(group, "min_8bit_size")
        _options.choice(group, "optim_bits", (8, 32))
        return {
            **_options.betas(group),
            **_options.amounts(group, "eps", "weight_decay"),
            "rule": _options.choice(group, "rule", RULES),
        }

    def _fresh_state(self, param: torch.Tensor, group: Group) -> State:
        device = param.device
        if group["optim_bits"] == 32 or param.numel() < group["min_8bit_size"]:
            return {"step": no_steps(device), "exp_avg": zeros(param), "exp_avg_sq": zeros(param)}
        blocks = -(-param.numel() // BLOCK)
        return {
            "step": no_steps(device),
            "m_codes": torch.full(param.shape, _SIGNED_ZERO_CODE, dtype=torch.uint8, device=device),
            "v_codes": torch.zeros(param.shape, dtype=torch.uint8, device=device),
            "m_absmax": torch.zeros(blocks, dtype=torch.float32, device=device),
            "v_absmax": torch.zeros(blocks, dtype=torch.float32, device=device),
        }

    def _state_fields(self, batch: Batch) -> Fields:
        return super()._state_fields(batch) | {
            "m": [state.get("exp_avg", state.get("m_codes")) for state in batch.states],
            "v": [state.get("exp_avg_sq", state.get("v_codes")) for state in batch.states],
        }

    def _read_state(self, saved: State, param: torch.Tensor, group: Group) -> State:
        state = {"step": saved_steps(saved, param.device)}
        if "m_codes" not in saved:
            return state | saved_floats(saved, param, "exp_avg", "exp_avg_sq")
        blocks = [-(-param.numel() // BLOCK)]
        state |= {
            key: saved_tensor(saved, key, param.shape, torch.uint8, param.device) for key in ("m_codes", "v_codes")
        }
        return state | {
            key: saved_tensor(saved, key, blocks, torch.float32, param.device) for key in ("m_absmax", "v_absmax")
        }
