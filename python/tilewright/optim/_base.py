"""What the optimizers share: gathering a step's tensors, all-or-nothing checks, loss scaling and loading state."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import ParamsT

from . import _options
from ._batch import Batch, Call, Fields, State
from ._checkpoint import FORMAT_VERSION, read_checkpoint
from ._options import Group


def zeros(param: torch.Tensor) -> torch.Tensor:
    """State is float32 whatever the parameter is: a bfloat16 average stalls at a beta of 0.999."""
    return torch.zeros(param.shape, dtype=torch.float32, device=param.device)


def no_steps(device: torch.device) -> torch.Tensor:
    return torch.zeros((), dtype=torch.int32, device=device)


class FusedOptimizer(torch.optim.Optimizer):
    _step_supports_amp_scaling = True  # GradScaler then sets grad_scale and found_inf, and leaves the rest to us.

    _operator: ClassVar[str]
    _state_keys: ClassVar[Mapping[str, str]]

    def _read_options(self, group: Group) -> Fields:
        """Checks the subclass's options, and returns them as fields of the C call."""
        raise NotImplementedError

    def _fresh_state(self, param: torch.Tensor, group: Group) -> State:
        raise NotImplementedError

    def _state_fields(self, batch: Batch) -> Fields:
        return {name: [state.get(key) for state in batch.states] for name, key in self._state_keys.items()}

    def __init__(self, params: ParamsT, defaults: Group) -> None:
        self._option_fields(defaults)
        super().__init__(params, defaults | {"format_version": FORMAT_VERSION})

    def _option_fields(self, group: Group) -> Fields:
        _options.refuse(group, "differentiable", "autograd cannot see into a fused step")
        lr = _options.learning_rate(group)
        return self._read_options(group) | {
            "lr_tensor" if isinstance(lr, torch.Tensor) else "lr": lr,
            "seed": _options.whole_number(group, "seed"),
            "maximize": group["maximize"],
            "stochastic_rounding": group["stochastic_rounding"],
        }

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        group = self.param_groups.pop()
        self._option_fields(group)
        if repeated := [place for place, count in Counter(map(id, group["params"])).items() if count > 1]:
            places = [place for place, param in enumerate(group["params"]) if id(param) == repeated[0]]
            raise ValueError(f"params has the same tensor at {places}, but must hold each parameter once")
        self.param_groups.append(group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates every parameter that has a gradient. If it raises for bad input, nothing has changed."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._step_all()
        return loss

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _step_all(self) -> None:
        newcomers: list[torch.Tensor] = []
        try:
            self._update([self._call_for(batch) for batch in self._batches(newcomers)])
        except (TypeError, ValueError):
            for param in newcomers:
                del self.state[param]
            raise

    def _update(self, calls: list[Call]) -> None:
        for call in calls[1:]:  # The first checks itself before anything is written.
            call.check()
        for call in calls:
            call.run()

    def _batches(self, newcomers: list[torch.Tensor]) -> Iterable[Batch]:
        first_id = 0
        for group_number, group in enumerate(self.param_groups):
            batches: dict[torch.device, Batch] = {}
            for param_id, param in enumerate(group["params"], first_id):
                grad = param.grad
                if grad is None:
                    continue
                state = self.state.get(param)
                if not state:
                    state = self.state[param] = self._fresh_state(param, group)
                    newcomers.append(param)
                device = param.device
                batch = batches.get(device) or batches.setdefault(device, Batch(group, group_number, first_id, device))
                batch.params.append(param)
                batch.grads.append(grad)
                batch.states.append(state)
                batch.ids.append(param_id)
            first_id += len(group["params"])
            yield from batches.values()

    def _call_for(self, batch: Batch) -> Call:
        fields = self._option_fields(batch.group) | self._state_fields(batch)
        fields |= {"grad_scale": getattr(self, "grad_scale", None), "found_inf": getattr(self, "found_inf", None)}
        for name in ("lr_tensor", "grad_scale", "found_inf"):
            if isinstance(scalar := fields.get(name), torch.Tensor):
                fields[name] = scalar.detach().to(batch.device, torch.float32)
        fields = {"params": batch.params, "grads": batch.grads, "ids": batch.ids, "advance_steps": True} | fields
        return Call(self._operator, batch, fields, self._state_keys)

    def _read_state(self, saved: State, param: torch.Tensor, group: Group) -> State:
        """A checked copy of one parameter's saved state, on its device."""
        raise NotImplementedError

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads a copy of the state. If it does not fit, this raises and the optimizer stays as it was."""
        states: dict[torch.Tensor, State] = {}

        # The base class would cast state to the parameters' dtypes, so state goes around it, between the user's hooks.
        def take_states(_: object, checkpoint: dict[str, Any]) -> dict[str, Any]:
            groups, found = read_checkpoint(checkpoint, self.param_groups, self._option_fields, self._read_state)
            states.update(found)
            return {"state": {}, "param_groups": groups}

        with (
            self.register_load_state_dict_pre_hook(take_states),
            self.register_load_state_dict_post_hook(lambda _: self.state.update(states), prepend=True),
        ):
            super().load_state_dict(state_dict)
