"""Checkpoints that the peers really wrote come in, ours go out, and those that do not fit are refused."""

import copy
import json
from functools import partial

import bitsandbytes
import pytest
import timm.optim
import torch
import torchao.optim
from hypothesis import given
from hypothesis import strategies as st

from tilewright import ops
from tilewright.optim import AdamW8bit, CenteredRMSprop, Lamb
from training.runs import (
    OPTIMIZERS,
    assert_moved_alike,
    assert_same,
    copies,
    parameters,
    params_of,
    tensors_of,
    through_a_file,
    train,
)

WRAPPER = "__bnb_optimizer_quant_state__"
BETAS = {"lr": 0.01, "betas": (0.8, 0.95)}  # Not the defaults, so they have to come from the checkpoint.
TORCH_RMSPROP = partial(torch.optim.RMSprop, centered=True, momentum=0.9, alpha=0.9)
QUANTIZATION_ERROR = 0.03


@pytest.fixture(autouse=True)
def eager_torchao():
    with torch.compiler.set_stance("force_eager"):
        yield


def saved_by(kind, shapes=None, steps=3):
    optimizer = kind(parameters(shapes) if shapes else parameters())
    train(optimizer, range(steps))
    return through_a_file(optimizer.state_dict(), weights_only=False)


def loaded(checkpoint, shapes=None, **options):
    optimizer = AdamW8bit(parameters(shapes) if shapes else parameters(), **options)
    optimizer.load_state_dict(checkpoint)
    return optimizer


def moments(optimizer):
    return optimizer.export_state_dict()["state"][0]


@pytest.mark.parametrize(
    ("peer", "ours", "share"),
    [
        (partial(torch.optim.AdamW, **BETAS), AdamW8bit, QUANTIZATION_ERROR),
        (partial(torch.optim.AdamW, **BETAS, fused=True), partial(AdamW8bit, optim_bits=32), 1e-4),
        (partial(torch.optim.Adam, **BETAS), AdamW8bit, QUANTIZATION_ERROR),
        (partial(bitsandbytes.optim.AdamW8bit, **BETAS), AdamW8bit, QUANTIZATION_ERROR),
        (partial(bitsandbytes.optim.AdamW8bit, **BETAS), partial(AdamW8bit, optim_bits=32), QUANTIZATION_ERROR),
        (partial(bitsandbytes.optim.AdamW32bit, **BETAS), AdamW8bit, QUANTIZATION_ERROR),
        (partial(torchao.optim.AdamW8bit, **BETAS), AdamW8bit, QUANTIZATION_ERROR),
        (partial(torchao.optim.AdamW8bit, **BETAS, block_size=96), AdamW8bit, QUANTIZATION_ERROR),
        (partial(timm.optim.Lamb, **BETAS), Lamb, 1e-4),
        (TORCH_RMSPROP, CenteredRMSprop, 1e-4),
    ],
)
def test_a_peers_run_continues(peer, ours, share, device):
    source = peer(parameters())
    start = copies(train(source, range(6)))
    optimizer = ours([torch.nn.Parameter(param.detach().to(device, copy=True)) for param in start])
    optimizer.load_state_dict(through_a_file(source.state_dict()))
    assert isinstance(optimizer.param_groups[0]["lr"], float)
    got = [param.cpu() for param in train(optimizer, range(6, 10))]
    assert_moved_alike(got, train(source, range(6, 10)), start, share)


@pytest.mark.parametrize(
    ("ours", "peer", "share"),
    [
        (partial(AdamW8bit, **BETAS, weight_decay=0.5), torch.optim.AdamW, QUANTIZATION_ERROR),
        (partial(Lamb, **BETAS), timm.optim.Lamb, 1e-4),
        (OPTIMIZERS["rmsprop"], torch.optim.RMSprop, 1e-4),
    ],
)
def test_a_peer_continues_our_run(ours, peer, share, device):
    source = ours(parameters(device=device))
    start = copies(param.cpu() for param in train(source, range(6)))
    exported = source.export_state_dict("cpu")
    want = [param.cpu() for param in train(source, range(6, 10))]  # This must leave the export as it was.
    assert not {"format_version", "seed", "rule", "formula"} & exported["param_groups"][0].keys()
    optimizer = peer(copies(start))
    optimizer.load_state_dict(through_a_file(exported))
    assert_moved_alike(train(optimizer, range(6, 10)), want, start, share)


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_bitsandbytes_codes_are_kept(is_wrapped):
    checkpoint = saved_by(bitsandbytes.optim.AdamW8bit)
    theirs = checkpoint["state"][0][WRAPPER]
    if not is_wrapped:
        checkpoint["state"] = {key: {"step": 3, **state[WRAPPER]} for key, state in checkpoint["state"].items()}
    state = loaded(checkpoint, rule="cann").state_dict()["state"][0]
    assert_same(
        [state[key] for key in ("m_codes", "v_codes", "m_absmax", "v_absmax")],
        [theirs[key] for key in ("state1", "state2", "absmax1", "absmax2")],
    )


@given(st.integers(1, 9000), st.sampled_from([256, 2048]), st.booleans(), st.sampled_from([8, 32]))
def test_any_map_and_either_block_size_is_read(size, block, is_dynamic, bits):
    maps = [ops.dynamic_map(signed) if is_dynamic else torch.linspace(-signed, 1, 256) for signed in (True, False)]
    state, want = {"step": 5}, []
    for number, qmap in enumerate(maps, 1):
        codes, absmax = torch.randint(1, 256, (size,), dtype=torch.uint8), torch.rand(-(-size // block))
        state |= {f"state{number}": codes, f"absmax{number}": absmax, f"qmap{number}": qmap}
        want.append(qmap[codes.long()] * absmax[torch.arange(size) // block])
    checkpoint = {"state": {0: state}, "param_groups": [{"params": [0], **BETAS}]}
    got = moments(loaded(checkpoint, [(size,)], optim_bits=bits, min_8bit_size=0))
    widest_half_cell = 0 if is_dynamic or bits == 32 else 0.0071
    torch.testing.assert_close([got["exp_avg"], got["exp_avg_sq"]], want, rtol=0, atol=widest_half_cell)


@pytest.mark.parametrize("peer", [bitsandbytes.optim.AdamW8bit, torchao.optim.AdamW8bit, torch.optim.AdamW])
@pytest.mark.parametrize("bits", [8, 32])
def test_a_vanished_v_takes_no_huge_step(peer, bits):
    (param,) = parameters([(4096,)])
    source = peer([param], lr=1e-3, weight_decay=0)
    param.grad = torch.full_like(param, 2e-4).index_fill(0, torch.arange(0, 4096, 256), 1)
    source.step()
    optimizer = AdamW8bit([param], optim_bits=bits)
    optimizer.load_state_dict(source.state_dict())
    before = param.detach().clone()
    param.grad.zero_()
    optimizer.step()
    assert (param - before).abs().max() < 1.5e-3


def test_loaded_moments_take_the_layout_of_their_group():
    checkpoint = saved_by(partial(torch.optim.AdamW, lr=0.5))
    checkpoint["param_groups"][0]["initial_lr"] = 2.0
    optimizer = loaded(checkpoint, min_8bit_size=1, seed=7, rule="cann", lr=torch.tensor(1.0))
    assert all("m_codes" in state for state in optimizer.state.values())
    group = optimizer.param_groups[0]
    assert (group["seed"], group["rule"], group["format_version"], group["initial_lr"]) == (7, "cann", 1, 2.0)
    assert_same(group["lr"], torch.tensor(0.5))
    optimizer = loaded(saved_by(bitsandbytes.optim.AdamW8bit), min_8bit_size=10**6)
    assert all("exp_avg" in state for state in optimizer.state.values())


def test_bfloat16_moments_become_float32():
    source = torch.optim.AdamW(parameters(dtype=torch.bfloat16))
    optimizer = AdamW8bit(copies(train(source, range(2))), optim_bits=32)
    optimizer.load_state_dict(source.state_dict())
    assert_same(moments(optimizer)["exp_avg"], source.state_dict()["state"][0]["exp_avg"].float())


def test_a_checkpoint_from_before_the_first_step_resets_lamb():
    optimizer = Lamb(parameters())
    train(optimizer, range(2))
    optimizer.load_state_dict(timm.optim.Lamb(parameters()).state_dict())
    assert (int(optimizer.param_groups[0]["step"]), len(optimizer.state)) == (0, 0)


def in_state(**changes):
    return lambda checkpoint: checkpoint["state"][1].get(WRAPPER, checkpoint["state"][1]).update(changes)


def in_group(**changes):
    return lambda checkpoint: checkpoint["param_groups"][0].update(changes)


BNB = bitsandbytes.optim.AdamW8bit
OUTSIDE = json.dumps({"shards": [[[1, 0], [48, 128]]], "m_absmax": [], "v_absmax": []})


@pytest.mark.parametrize(
    ("ours", "source", "damage", "message"),
    [
        (AdamW8bit, partial(torch.optim.AdamW, amsgrad=True), None, "amsgrad"),
        (AdamW8bit, partial(torch.optim.AdamW, amsgrad=True), in_group(amsgrad=False), "max_exp_avg_sq"),
        (AdamW8bit, partial(torch.optim.Adam, weight_decay=0.1), None, "decoupled_weight_decay is False"),
        (AdamW8bit, torch.optim.NAdam, None, "NAdam"),
        (AdamW8bit, torch.optim.Adamax, None, "exp_avg_sq is None"),
        (AdamW8bit, partial(torch.optim.SGD, momentum=0.9), None, "those of another optimizer"),
        (AdamW8bit, partial(timm.optim.AdamWLegacy, caution=True), None, "caution"),
        (AdamW8bit, torchao.optim.AdamW4bit, None, "OptimState4bit"),
        (AdamW8bit, Lamb, None, "those of LAMB, but must be those of AdamW"),
        (AdamW8bit, CenteredRMSprop, None, "those of RMSprop, but must be those of AdamW"),
        (Lamb, partial(AdamW8bit, optim_bits=32), None, "those of AdamW, but must be those of LAMB"),
        (CenteredRMSprop, Lamb, None, "those of LAMB, but must be those of RMSprop"),
        (CenteredRMSprop, torch.optim.RMSprop, None, "centered is False"),
        (CenteredRMSprop, partial(timm.optim.RMSpropTF, centered=True), None, "lr_in_momentum"),
        (partial(CenteredRMSprop, formula="cann"), TORCH_RMSPROP, None, "formula is 'cann'"),
        (AdamW8bit, BNB, in_state(qmap1=torch.zeros(524)), r"parameter 1 of group 0, qmap1 has shape \[524\]"),
        (AdamW8bit, BNB, in_state(max1=torch.zeros(1)), "max1.*block_wise=False"),
        (AdamW8bit, BNB, in_state(absmax2=torch.zeros(5)), r"absmax2 has shape \[5\]"),
        (AdamW8bit, AdamW8bit, in_state(v_codes=torch.zeros(48, 128)), "v_codes has dtype torch.float32"),
        (AdamW8bit, AdamW8bit, in_state(m_absmax=torch.zeros(3)), r"m_absmax has shape \[3\]"),
        (AdamW8bit, AdamW8bit, in_state(layout=-1), "layout is -1"),
        (AdamW8bit, AdamW8bit, in_state(layout=OUTSIDE), "describe the shards"),
        (AdamW8bit, AdamW8bit, in_state(step=-1), "step is -1"),
        (AdamW8bit, AdamW8bit, in_group(format_version=2), "format_version is 2.*upgrade"),
        (AdamW8bit, AdamW8bit, in_group(params=[0, 1]), "2 parameters"),
        (AdamW8bit, torch.optim.AdamW, in_state(exp_avg=torch.zeros(128, 48)), r"exp_avg has shape \[128, 48\]"),
        (AdamW8bit, torch.optim.AdamW, in_state(exp_avg=torch.zeros(48, 128, device="meta")), "hold data"),
        (Lamb, timm.optim.Lamb, lambda checkpoint: checkpoint["param_groups"].clear(), "0 parameter groups"),
    ],
)
def test_a_misfit_is_refused_and_changes_nothing(ours, source, damage, message):
    checkpoint = saved_by(source, steps=1)
    if damage:
        damage(checkpoint)
    optimizer = ours(parameters())
    train(optimizer, range(1))
    before = copy.deepcopy(optimizer.state_dict())
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(checkpoint)
    assert_same(tensors_of(optimizer.state_dict()), tensors_of(before))
    assert optimizer.state_dict()["param_groups"] == before["param_groups"]


@pytest.mark.parametrize(
    ("ours", "message"),
    [(partial(Lamb, maximize=True), "maximize"), (partial(CenteredRMSprop, formula="cann", momentum=0.9), "formula")],
)
def test_an_export_that_would_mean_something_else_is_refused(ours, message):
    with pytest.raises(ValueError, match=message):
        ours(parameters()).export_state_dict()


def test_peers_arguments_are_accepted_at_their_defaults():
    AdamW8bit(parameters(), args=None, is_paged=False, percentile_clipping=100, block_wise=True, block_size=256)
    for name, value in {"is_paged": True, "percentile_clipping": 5, "block_wise": False, "block_size": 2048}.items():
        with pytest.raises(ValueError, match=f"{name} is {value}, but must be"):
            AdamW8bit(parameters(), **{name: value})
    with pytest.raises(TypeError, match="learning_rate"):
        AdamW8bit(parameters(), learning_rate=1)


def test_a_refused_step_leaves_no_momentum_buffer():
    optimizer = CenteredRMSprop(parameters())
    params = train(optimizer, range(1))
    optimizer.param_groups[0]["momentum"] = 0.9
    params[0].grad = params[0].grad.to_sparse()
    with pytest.raises(TypeError):
        optimizer.step()
    assert not any("momentum_buffer" in optimizer.state[param] for param in params_of(optimizer))
