"""The parameters that one C call updates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from .. import _call
from ._options import Group
from ._ranks import Spread

State = dict[str, Any]
Fields = dict[str, object]
Additions = list[tuple[dict[Any, Any], object]]  # The dict and key of each new piece of state.


def parameter_name(group: Group, group_number: int, place: int) -> str:
    names = group.get("param_names")
    return f"parameter {names[place]!r}" if names else f"parameter {place} of group {group_number}"


class Span(NamedTuple):
    """Consecutive parameters of one group."""

    group_number: int
    first_id: int  # Of the group.
    start: int = 0
    stop: int | None = None


@dataclass
class Batch:
    """Those of one group, device and spread that have a gradient. Of a DTensor it holds this rank's shard."""

    group: Group
    group_number: int
    first_id: int
    device: torch.device
    spread: Spread | None = None
    params: list[torch.Tensor] = field(default_factory=list)
    grads: list[torch.Tensor] = field(default_factory=list)
    states: list[State] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)  # As state_dict numbers them.
    sharded: list[torch.Tensor] = field(default_factory=list)  # The DTensors themselves.


@dataclass
class Call:
    op: str
    batch: Batch
    fields: Fields
    state_keys: Mapping[str, str]  # What each list of the C call is known as in an optimizer's state.

    def check(self) -> None:
        try:
            _call.plan(self.op, **self.fields)
        except (TypeError, ValueError) as error:
            raise self._reworded(error) from None

    def run_stage(self, **changes: object) -> list[torch.Tensor]:
        """Leaves telling autograd to the `run` that ends the step."""
        try:
            return _call.write(self.op, **(self.fields | changes))
        except (TypeError, ValueError) as error:
            raise self._reworded(error) from None

    def run(self) -> None:
        torch.autograd.graph.increment_version(self.run_stage() + self.batch.sharded)

    def _reworded(self, error: Exception) -> Exception:
        """Says "the gradient of parameter 'fc.weight'" where C said "grads[3]"."""
        batch = self.batch
        roles = {"params": "", "grads": "the gradient of "} | {
            name: f"{key} of " for name, key in self.state_keys.items()
        }

        def reword(match: re.Match[str]) -> str:
            place = batch.ids[int(match[2])] - batch.first_id
            return roles.get(match[1], f"{match[1]} of ") + parameter_name(batch.group, batch.group_number, place)

        return type(error)(re.sub(r"\b(\w+)\[(\d+)\]", reword, str(error)))
