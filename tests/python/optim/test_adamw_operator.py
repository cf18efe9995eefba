"""ops.apply_adam_w_quant against its definition, written out in NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tilewright import ops


def operands(count, maps=None):
    qmap_m, qmap_v = maps or (ops.dynamic_map(signed=True), ops.dynamic_map(signed=False))
    m, v = torch.randint(256, (2, count), dtype=torch.uint8)
    absmax_m, absmax_v = torch.rand(2, -(-count // 256))
    grad = torch.randn(count) * 10 ** (-6 * torch.rand(count))
    return {
        "var": torch.randn(count),
        "grad": grad,
        "m": m,
        "v": v,
        "qmap_m": qmap_m,
        "qmap_v": qmap_v,
        "absmax_m": absmax_m,
        "absmax_v": absmax_v,
        "step": torch.tensor([4]),
    }


def encoded(moment, qmap, keeps_sign):
    absmax = np.array([np.abs(moment[start : start + 256]).max() for start in range(0, len(moment), 256)])
    x = moment / np.where(absmax == 0, np.float32(1), absmax).repeat(256)[: len(moment)]
    high = np.searchsorted(qmap, x).clip(1, 255)
    code = np.where(np.abs(x - qmap[high - 1]) <= np.abs(x - qmap[high]), high - 1, high)
    if keeps_sign:
        code = (code + ((x > 0) & (qmap[code] < 0)) - ((x < 0) & (qmap[code] > 0))).clip(0, 255)
    return np.where(np.isnan(x), 0, code).astype(np.uint8), absmax


def reference(var, grad, m, v, qmap_m, qmap_v, absmax_m, absmax_v, step):
    beta1, beta2, block, t = np.float32(0.9), np.float32(0.999), np.arange(len(var)) // 256, int(step[0]) + 1
    grad = grad * np.float32(0.7)
    first = qmap_m[m] * absmax_m[block] * beta1 + grad * (1 - beta1)
    second = qmap_v[v] * absmax_v[block] * beta2 + (grad * grad) * (1 - beta2)
    update = first / (1 - float(beta1) ** t) / (np.sqrt(second / (1 - float(beta2) ** t)) + 1e-8)
    (m, absmax_m), (v, absmax_v) = encoded(first, qmap_m, True), encoded(second, qmap_v, False)
    return (var - 1e-3 * update) * (1 - 1e-5), m, v, absmax_m, absmax_v


@given(
    count=st.integers(1, 1500),
    seed=st.integers(0, 999),
    own_maps=st.booleans(),
    special=st.sampled_from([0, 1e-30, np.inf, np.nan]),
)
def test_codes_and_scales_are_exact(backend, count, seed, own_maps, special):
    torch.manual_seed(seed)
    inputs = operands(
        count, ((torch.rand(256) * 2 - 1).sort().values, torch.rand(256).sort().values) if own_maps else None
    )
    inputs["grad"][seed % count] = special
    with np.errstate(all="ignore"):
        want = [torch.from_numpy(value) for value in reference(**{name: x.numpy() for name, x in inputs.items()})]
    got = [
        value.cpu()
        for value in ops.apply_adam_w_quant(**{name: x.to(backend) for name, x in inputs.items()}, gnorm_scale=0.7)
    ]
    assert_close(got[0], want[0].float(), rtol=1e-5, atol=1e-6, equal_nan=True)
    assert_close(got[1:], want[1:], rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("var", torch.zeros(300, dtype=torch.float64)),
        ("grad", torch.zeros(300, dtype=torch.float16)),
        ("grad", torch.zeros(3, 100)),
        ("m", torch.zeros(300)),
        ("v", torch.zeros(299, dtype=torch.uint8)),
        ("v", None),
        ("qmap_m", torch.zeros(255)),
        ("qmap_v", torch.zeros(16, 16)),
        ("qmap_v", None),
        ("absmax_m", torch.zeros(1)),
        ("absmax_v", torch.zeros(2, dtype=torch.bfloat16)),
        ("step", torch.tensor(4)),
        ("step", torch.tensor([4.0])),
        ("block_size", 128),
        ("lr", "fast"),
    ],
)
def test_a_bad_operand_is_named_and_nothing_is_written(name, value):
    inputs = operands(300)
    before = {key: tensor.clone() for key, tensor in inputs.items()}
    with pytest.raises((TypeError, ValueError), match=f"^apply_adam_w_quant: {name} "):
        ops.apply_adam_w_quant(**inputs | {name: value})
    assert_close(inputs, before, rtol=0, atol=0)
