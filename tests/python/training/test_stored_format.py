"""Checkpoints of format version 1 must load for ever. A new version adds fixtures; these are never written again.

Each holds a state_dict, the parameters at that step, and the parameters three steps later.
"""

from pathlib import Path

import pytest
import torch

from tilewright.optim import AdamW8bit, CenteredRMSprop, Lamb
from training.runs import assert_moved_alike, copies

FIXTURES = Path(__file__).parents[1] / "fixtures"


def continue_run(optimizer, params):
    for step in range(3):
        for param in params:
            param.grad = torch.arange(param.numel()).add(step).sin().view_as(param).to(param)
        optimizer.step()
    return params


@pytest.mark.parametrize(
    ("name", "kind", "share"),
    [
        ("adamw8bit", AdamW8bit, 0.03),  # The dither is no part of the format.
        ("adamw8bit_from_3_ranks", AdamW8bit, 0.03),
        ("lamb", Lamb, 1e-4),
        ("centered_rmsprop", CenteredRMSprop, 1e-4),
    ],
)
def test_version_1_loads_and_continues(name, kind, share, device):
    fixture = torch.load(FIXTURES / f"{name}_v1.pt", weights_only=True)
    assert fixture["optimizer"]["param_groups"][0]["format_version"] == 1
    params = copies(value.to(device) for value in fixture["params"])
    optimizer = kind(params)
    optimizer.load_state_dict(fixture["optimizer"])
    got = [param.cpu() for param in continue_run(optimizer, params)]
    assert_moved_alike(got, fixture["params_later"], fixture["params"], share)
