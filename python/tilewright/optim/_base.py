"""What the optimizers share: gathering a step's tensors, all-or-nothing checks, loss scaling and checkpoints."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import ParamsT

from . import _options, _sharding
from ._batch import Additions, Batch, Call, Fields, Span, State
from ._checkpoint import FORMAT_VERSION, merged_options, read_checkpoint, saved_states
from ._options import Group
from ._ranks import Spreads


def zeros(param: torch.Tensor) -> torch.Tensor:
    """State is float32 whatever the parameter is: a bfloat16 average stalls at a beta of 0.999."""
    return torch.zeros(_sharding.local(param).shape, dtype=torch.float32, device=param.device)


def no_steps(device: torch.device) -> torch.Tensor:
    return torch.zeros((), dtype=torch.int32, device=device)


def _realign(param: torch.Tensor) -> None:
    """transformers maps weights straight from a safetensors file, where they may start at any byte."""
    is_plain = type(param.data) is torch.Tensor and param.layout == torch.strided
    if is_plain and param.data_ptr() % param.element_size():
        param.data = param.data.clone()


def _check_capturable(batch: Batch, additions: Additions) -> None:
    if additions:
        raise ValueError(
            "the optimizer has state to create, which every replay would reset: step once before capturing"
        )
    if isinstance(lr := batch.group["lr"], torch.Tensor) and lr.is_cpu:
        raise ValueError(f"lr is a tensor on the CPU, but must be on {batch.device} for replays to follow it")


class FusedOptimizer(torch.optim.Optimizer):
    """For a DTensor, `state` holds plain tensors for this rank's shard. They become DTensors in `state_dict`."""

    _step_supports_amp_scaling = True  # GradScaler then sets grad_scale and found_inf, and leaves the rest to us.

    _operator: ClassVar[str]
    _state_keys: ClassVar[Mapping[str, str]]
    _own_options: ClassVar[tuple[str, ...]] = ("format_version", "seed", "stochastic_rounding")  # Not exported.

    def _read_options(self, group: Group) -> Fields:
        """Checks the subclass's options, and returns them as fields of the C call."""
        raise NotImplementedError

    def _fresh_state(self, param: torch.Tensor, group: Group) -> State:
        raise NotImplementedError

    def _read_state(self, saved: State, param: torch.Tensor, group: Group) -> State:
        """A checked copy of this rank's part of one parameter's saved state, on its device."""
        raise NotImplementedError

    def _state_fields(self, batch: Batch, additions: Additions) -> Fields:
        return {name: [state.get(key) for state in batch.states] for name, key in self._state_keys.items()}

    def __init__(self, params: ParamsT, defaults: Group) -> None:
        self._option_fields(defaults)
        self._spreads = Spreads()
        super().__init__(params, defaults | {"format_version": FORMAT_VERSION})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._spreads = Spreads()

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
        for param in group["params"]:
            _realign(param)
        self.param_groups.append(group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates every parameter that has a gradient. If it raises for bad input, nothing has changed."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._step()
        return loss

    def _spans(self) -> list[Span]:
        first_ids = accumulate((len(group["params"]) for group in self.param_groups), initial=0)
        return [Span(*place) for place in zip(range(len(self.param_groups)), first_ids, strict=False)]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _step(self, only: Span | None = None) -> None:
        additions: Additions = []
        try:
            scaling, spans = self._loss_scaling(), [only] if only else self._spans()
            batches = [batch for span in spans for batch in self._batches(span, additions)]
            self._update([self._call_for(batch, scaling, additions) for batch in batches])
        except (TypeError, ValueError):
            for holder, key in additions:
                del holder[key]
            raise

    def _loss_scaling(self) -> dict[str, Any]:
        return {"grad_scale": getattr(self, "grad_scale", None), "found_inf": getattr(self, "found_inf", None)}

    def _update(self, calls: list[Call]) -> None:
        for call in calls[1:]:  # The first checks itself before anything is written.
            call.check()
        for call in calls:
            call.run()

    def _batches(self, span: Span, additions: Additions) -> list[Batch]:
        group = self.param_groups[span.group_number]
        batches: dict[object, Batch] = {}
        for param_id, param in enumerate(group["params"][span.start : span.stop], span.first_id + span.start):
            grad = param.grad
            if grad is None:
                continue
            state = self.state.get(param)
            if not state:
                state = self.state[param] = self._fresh_state(param, group)
                additions.append((self.state, param))
            part = getattr(param, "_local_tensor", param)
            key = part.device, None if part is param else self._spreads.of(param)
            batch = batches.get(key) or batches.setdefault(key, Batch(group, span.group_number, span.first_id, *key))
            if part is not param:
                grad = _sharding.local_gradient(param, grad)
                batch.sharded.append(param)
            batch.params.append(part)
            batch.grads.append(grad)
            batch.states.append(state)
            batch.ids.append(param_id)
        return list(batches.values())

    def _adopt_assigned_state(self, batch: Batch) -> None:
        """ZeroRedundancyOptimizer loads a checkpoint by assigning its states as they are, with counts on the CPU."""
        step = batch.states[0].get("step") if batch.states else None
        if step is None or (
            isinstance(step, torch.Tensor) and (step.dtype, step.device) == (torch.int32, batch.device)
        ):
            return
        for place, param in enumerate(batch.sharded or batch.params):
            batch.states[place] = self.state[param] = self._read_state(batch.states[place], param, batch.group)

    def _call_for(self, batch: Batch, scaling: Fields, additions: Additions) -> Call:
        self._adopt_assigned_state(batch)
        fields = self._option_fields(batch.group) | self._state_fields(batch, additions) | scaling
        if batch.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            _check_capturable(batch, additions)
        for name in ("lr_tensor", "grad_scale", "found_inf"):
            if isinstance(scalar := fields.get(name), torch.Tensor):
                fields[name] = _sharding.whole(scalar.detach()).to(batch.device, torch.float32)
        fields = {"params": batch.params, "grads": batch.grads, "ids": batch.ids, "advance_steps": True} | fields
        return Call(self._operator, batch, fields, self._state_keys)

    def _saved_state(self, state: State, param: torch.Tensor) -> State:
        """A sharded parameter's state, as a checkpoint holds it."""
        return {key: value if key == "step" else _sharding.like(param, value) for key, value in state.items()}

    def state_dict(self) -> dict[str, Any]:
        """With DTensor parameters, every rank must call it."""

        def join_shards(_: object, checkpoint: dict[str, Any]) -> None:
            for number, place, key in saved_states(checkpoint):
                if _sharding.is_sharded(param := self.param_groups[number]["params"][place]):
                    checkpoint["state"][key] = self._saved_state(checkpoint["state"][key], param)

        with self.register_state_dict_post_hook(join_shards, prepend=True):
            return super().state_dict()

    def _read_group(self, saved: Group, current: Group) -> Group:
        group = merged_options(saved, current)
        self._option_fields(group)
        return group

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads a copy of the state, ours or a peer's. If it does not fit, this raises and nothing has changed."""
        states: dict[torch.Tensor, State] = {}

        # The base class would cast state to the parameters' dtypes, so state goes around it, between the user's hooks.
        def take_states(_: object, checkpoint: dict[str, Any]) -> dict[str, Any]:
            groups, found = read_checkpoint(checkpoint, self.param_groups, self._read_group, self._read_state)
            states.update(found)
            return {"state": {}, "param_groups": groups}

        with (
            torch.no_grad(),
            self.register_load_state_dict_pre_hook(take_states),
            self.register_load_state_dict_post_hook(lambda _: self.state.update(states), prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _exported_options(self, group: Group) -> Group:
        return {name: copy.deepcopy(value) for name, value in group.items() if name not in self._own_options}

    def _float_state(self, state: State) -> State:
        """The state as the peer names it."""
        return state

    def export_state_dict(self, device: torch.device | str | None = None) -> dict[str, Any]:
        """A copy of the state that the optimizer which this one replaces can load, with float32 moments.

        Each tensor goes to `device` as soon as it is made, so "cpu" needs room on a GPU for only one parameter's.
        """
        groups, states = [], {}
        for span, group in zip(self._spans(), self.param_groups, strict=True):
            ids = list(range(span.first_id, span.first_id + len(group["params"])))
            groups.append(self._exported_options(group | {"params": ids}))
            for key, param in zip(ids, group["params"], strict=True):
                if state := self.state.get(param):
                    states[key] = {
                        name: value.to("cpu", torch.float32)
                        if name == "step"
                        else _sharding.like(param, value.to(device, copy=True))
                        for name, value in self._float_state(state).items()
                    }
        return {"state": states, "param_groups": groups}
