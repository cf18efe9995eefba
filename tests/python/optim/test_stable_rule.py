"""The faults of nearest rounding that AdamW8bit's default rule removes."""

import math

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from tilewright import ops
from tilewright.optim import AdamW8bit

LR = 1e-3


class Block:
    """256 parameters, of which the first has a gradient of 1 throughout."""

    def __init__(self, device):
        self.param = torch.zeros(256, device=device)
        self.param.grad = torch.ones_like(self.param)
        self.optimizer = AdamW8bit([self.param], lr=LR, weight_decay=0, min_8bit_size=0)

    def run(self, grad, steps):
        """The others' values before each step and after the last."""
        self.param.grad[1:] = grad
        history = [self.param[1:].clone()]
        for _ in range(steps):
            self.optimizer.step()
            history.append(self.param[1:].clone())
        return torch.stack(history)

    def v(self):
        state = self.optimizer.state[self.param]
        return ops.dynamic_map(signed=False)[state["v_codes"].cpu().long()] * state["v_absmax"].cpu()


def test_a_tiny_second_moment_never_makes_a_huge_step(device):
    block = Block(device)
    history = torch.cat([block.run(2e-4, 10), block.run(0, 990)])
    assert history.diff(dim=0).abs().max() <= 1.5 * LR


def test_the_second_moment_decays(device):
    block = Block(device)
    block.run(0.3, 1000)
    block.run(0, 3000)
    assert block.v()[1:].mean().item() == pytest.approx(0.09 * (1 - 0.999**1000) * 0.999**3000, rel=0.25)
    assert block.v()[0].item() == pytest.approx(1 - 0.999**4000, rel=0.002)


def test_the_first_moment_dies_out(device):
    block = Block(device)
    block.run(0.1, 10)
    block.run(0, 190)
    history = block.run(0, 1800)
    assert (history[-1] - history[0]).abs().max() <= LR


def test_no_gradient_means_no_movement(device):
    block = Block(device)
    assert not block.run(0, 2000).any()
    assert not block.v()[1:].any()


def test_an_idle_block_reaches_zero_without_passing_through_subnormals(device):
    param = torch.zeros(256, device=device)
    param.grad = torch.ones_like(param)
    optimizer = AdamW8bit([param], min_8bit_size=0)
    optimizer.step()
    param.grad.zero_()
    state = optimizer.state[param]
    for step in range(110_000):
        optimizer.step()
        if step % 500 == 0:
            sizes = [state["m_absmax"].item(), state["v_absmax"].item()]
            assert all(size == 0 or size > 2**-101 for size in sizes)
            if not any(sizes):
                break  # Nothing can change it from here.
    assert (state["m_absmax"].item(), state["v_absmax"].item()) == (0, 0)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_bad_gradient_spoils_only_its_own_weight(backend, bad):
    block = Block(backend)
    block.run(torch.tensor([bad] + [0.5] * 254), 1)
    block.run(0.5, 2)
    assert (~block.param.isfinite()).nonzero().flatten().tolist() == [1]


@pytest.mark.parametrize("extreme", [1e-40, 1e-25, 9e18, 3e38])
def test_an_extreme_gradient_keeps_everything_finite(backend, extreme):
    block = Block(backend)
    history = block.run(torch.tensor([extreme] + [0.5] * 254), 5)
    assert history.diff(dim=0).abs().max() <= 1.5 * LR
    assert block.v().isfinite().all()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_weights_follow_small_steps(device, dtype):
    param = torch.ones(4096, dtype=dtype, device=device)
    param.grad = torch.ones_like(param)
    optimizer = AdamW8bit([param], lr=1e-4, weight_decay=0)
    for _ in range(1000):
        optimizer.step()
    assert param.float().mean().item() == pytest.approx(0.9, abs=0.003)


@pytest.mark.parametrize("size", [1, 5000])
def test_decay_comes_before_the_update(backend, size):
    param = torch.ones(size, device=backend)
    param.grad = torch.ones_like(param)
    AdamW8bit([param], lr=0.1, weight_decay=0.5).step()
    assert param.tolist() == pytest.approx([0.85] * size, abs=1e-6)


def test_updates_stay_close_to_float32_adamw(device):
    scales = 10 ** torch.empty(20_000, device=device).uniform_(-2, 0)
    ours, theirs = torch.zeros_like(scales), torch.zeros_like(scales)
    optimizers = AdamW8bit([ours]), torch.optim.AdamW([theirs])
    for _ in range(300):
        ours.grad = theirs.grad = (torch.randn_like(scales) + 0.1) * scales
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.1 * theirs.norm()


def state_bytes(optimizer):
    values = [value for state in optimizer.state.values() for value in state.values()]
    return sum(value.untyped_storage().nbytes() for value in values if torch.is_tensor(value))


def test_state_is_small_and_a_step_allocates_nothing():
    large, small = [torch.zeros(1000, 1000)], [torch.zeros(100) for _ in range(300)]
    for param in large + small:
        param.grad = torch.ones_like(param)
    optimizers = AdamW8bit(large), AdamW8bit(small), torch.optim.AdamW(small, fused=True)
    for optimizer in optimizers:
        optimizer.step()
    assert state_bytes(optimizers[0]) <= 2.04e6
    assert state_bytes(optimizers[1]) <= state_bytes(optimizers[2])
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiled:
        optimizers[0].step()
    assert sum(max(event.cpu_memory_usage, 0) for event in profiled.events()) < 1000
