"""Stepping during backward: each gradient is used and freed as soon as it is complete."""

import weakref
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch.utils.weak import WeakTensorKeyDictionary

from ._base import FusedOptimizer
from ._batch import Span
from ._options import Group
from ._sharding import is_sharded

_HOOKS = WeakTensorKeyDictionary()  # A parameter has one hook, that of the last optimizer to ask for it.


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _on_gradient(owner: "weakref.ref[BackwardOptimizer]", span: Span, param: torch.Tensor) -> None:
    optimizer = owner()
    if optimizer is None or not optimizer.step_in_backward:
        return
    if not is_sharded(param) and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
        raise RuntimeError(
            "step_in_backward is True, but with several ranks it needs DTensor parameters, as FSDP2 has: "
            "DDP averages a gradient only after the step would have used it"
        )
    optimizer._step(span)
    param.grad = None


class BackwardOptimizer(FusedOptimizer):
    """An optimizer whose parameters do not depend on each other's gradients."""

    _step_in_backward = False

    @property
    def step_in_backward(self) -> bool:
        """While it is off, gradients accumulate as usual."""
        return self._step_in_backward

    @step_in_backward.setter
    def step_in_backward(self, is_on: bool) -> None:
        was_on, self._step_in_backward = self._step_in_backward, bool(is_on)
        if is_on and not was_on:
            self._hook(self._spans())

    def _hook(self, spans: list[Span]) -> None:
        for span in spans:
            for place, param in enumerate(self.param_groups[span.group_number]["params"]):
                if not param.requires_grad or not param.is_leaf:
                    continue
                if param in _HOOKS:
                    _HOOKS[param].remove()
                hook = partial(_on_gradient, weakref.ref(self), span._replace(start=place, stop=place + 1))
                _HOOKS[param] = param.register_post_accumulate_grad_hook(hook)

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        if self._step_in_backward:
            self._hook(self._spans()[-1:])

    def _loss_scaling(self) -> dict[str, Any]:
        scaling = super()._loss_scaling()
        if self._step_in_backward and scaling["found_inf"] is not None:
            raise ValueError("step_in_backward is True, but GradScaler must see every gradient before any is used")
        return scaling

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"step_in_backward": self._step_in_backward}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        is_on = state.pop("step_in_backward", self._step_in_backward)  # load_state_dict also comes this way.
        super().__setstate__(state)
        self.step_in_backward = is_on
