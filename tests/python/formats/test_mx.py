import copy
import io
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tilewright import mx

FIXTURE = Path(__file__).parents[1] / "fixtures" / "mx_v1.pt"
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], dtype=torch.float64)
formats = pytest.mark.parametrize("format", ["mxfp8", "mxfp4"])


def values(tensor):
    """In fp64 on the CPU, without the library."""
    if not isinstance(tensor, mx.MXTensor):
        return tensor.detach().cpu().double()
    data, scales = tensor.data.cpu(), tensor.scales.cpu().double()
    if tensor.format == "mxfp8":
        elements = data.view(torch.float8_e4m3fn).double()
    else:
        elements = E2M1[torch.stack([data & 15, data >> 4], -1).flatten(-2).long()]
    return elements * torch.exp2(scales - 127).repeat_interleave(32, -1)[..., : elements.shape[-1]]


def assert_near(got, want):
    """Within a rounding of the result, and the error of a float32 sum."""
    scale = float(want.abs().max()) if want.numel() else 0
    torch.testing.assert_close(values(got), want, rtol=torch.finfo(got.dtype).eps, atol=2e-6 * scale)


def reloaded(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@formats
@pytest.mark.parametrize("shape", [(2,), (3, 96), (2, 3, 70), (0, 32), (3, 0)])
def test_round_trip(backend, format, shape):
    x = torch.randn(shape, device=backend)
    packed = mx.quantize(x.requires_grad_(), format)
    assert (packed.shape, packed.device, packed.format) == (x.shape, x.device, format)
    assert torch.equal(values(packed.dequantize()), values(packed))
    assert torch.dist(values(packed), values(x)) <= (0.1 if format == "mxfp8" else 0.3) * values(x).norm()


def test_scale_codes_0_and_255(backend):
    ones = torch.ones(2, 32).to(backend, torch.float8_e4m3fn)
    weight = mx.MXTensor(ones, torch.tensor([[0], [255]], dtype=torch.uint8, device=backend), "mxfp8")
    tiny, broken = weight.dequantize()
    assert (tiny == 2.0**-127).all()
    assert broken.isnan().all()


@formats
@pytest.mark.parametrize("value", [0, 1e-36, 1e-40])
def test_tiny_blocks_stay_finite(backend, format, value):
    back = mx.quantize(torch.full((32,), float(value), device=backend), format).dequantize().double()
    assert ((back - value).abs() <= max(value / 4, 2.0**-129)).all()


@pytest.mark.parametrize(
    ("options", "want"), [({}, 896), ({"scale_rule": "floor"}, 896), ({"scale_rule": "ceil"}, 960)]
)
def test_the_scale_rule_decides_whether_960_saturates(backend, options, want):
    assert mx.quantize(torch.linspace(0, 960, 32, device=backend), "mxfp8", **options).dequantize()[-1] == want


@pytest.mark.parametrize(("mode", "want"), [("rint", [2, -2, 3]), ("round", [3, -3, 3]), ("floor", [2, -3, 2])])
def test_round_modes(backend, mode, want):
    x = torch.tensor([2.5, -2.5, 2.9, 6], device=backend)
    assert mx.quantize(x, "mxfp4", round_mode=mode).dequantize()[:3].tolist() == want


def test_checkpoint_tensors_are_shared_not_copied(device):
    blocks = torch.randint(256, (4, 6, 3, 16), dtype=torch.uint8, device=device)
    scales = torch.randint(120, 130, (4, 6, 3), dtype=torch.uint8, device=device)
    typed = mx.MXTensor(blocks.flatten(2).view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu), "mxfp4")
    for weight in (mx.MXTensor.from_blocks(blocks, scales), typed):
        assert (weight.data.data_ptr(), weight.scales.data_ptr()) == (blocks.data_ptr(), scales.data_ptr())
        assert (weight.shape, weight.nbytes) == ((4, 6, 96), blocks.nbytes + scales.nbytes)
        assert torch.equal(weight[2, 1::2].dequantize(), weight.dequantize()[2, 1::2])


@formats
@pytest.mark.parametrize(("k", "n"), [(32, 2880), (96, 544), (544, 96), (2880, 32)])
def test_linear_and_its_gradients_match_fp64(backend, format, k, n):
    weight = mx.quantize(torch.randn(n, k, device=backend), format)
    x, bias = (torch.randn(shape, device=backend, requires_grad=True) for shape in [(2, 3, k), (n,)])
    y, grad_y = mx.linear(x, weight, bias), torch.randn(2, 3, n, device=backend)
    y.backward(grad_y)
    assert_near(y, values(x) @ values(weight).T + values(bias))
    assert_near(x.grad, values(grad_y) @ values(weight))
    assert_near(bias.grad, values(grad_y).sum((0, 1)))
    packed = mx.quantize(x, format)
    assert_near(mx.linear(packed, weight), values(packed) @ values(weight).T)


@given(
    axes=st.lists(st.sampled_from([(1, 1), (2, 2), (1, 3), (3, 1), (0, 1), (1, 0)]), max_size=3),
    skipped=st.sampled_from([(0, 0), (1, 0), (0, 1), (0, 3)]),
    rows=st.integers(0, 3),
    dtype=st.sampled_from([torch.float32, torch.float16, torch.bfloat16]),
    bias_per_batch=st.booleans(),
)
def test_batches_broadcast_as_in_matmul(device, axes, skipped, rows, dtype, bias_per_batch):
    x_batch, weight_batch = ([pair[side] for pair in axes[skipped[side] :]] for side in (0, 1))
    weight = mx.quantize(torch.randn(*weight_batch, 5, 64, device=device), "mxfp4")
    x = torch.randn(*x_batch, rows, 64, device=device, requires_grad=True)
    bias = torch.randn(*(weight_batch if bias_per_batch else []), 5, device=device, requires_grad=True)
    wide_x, wide_bias = values(x).requires_grad_(), values(bias).requires_grad_()
    y, want = mx.linear(x, weight, bias, dtype=dtype), wide_x @ values(weight).mT + wide_bias[..., None, :]
    assert (y.dtype, y.is_contiguous()) == (dtype, True)
    assert_near(y, want.detach())
    grad_y = torch.randn_like(y)
    y.backward(grad_y), want.backward(values(grad_y))
    assert_near(x.grad, wide_x.grad)
    assert_near(bias.grad, wide_bias.grad)
    packed = mx.quantize(x, "mxfp8")
    assert_near(mx.linear(packed, weight), values(packed) @ values(weight).mT)


@formats
def test_a_large_activation_meets_no_fp16(backend, format):
    x, weight = torch.zeros(2, 1, 32, device=backend)
    x[0, 0], weight[0, 0] = 1e5, 2.0**-10
    assert mx.linear(x[0], mx.quantize(weight, format), dtype=torch.float16).item() == pytest.approx(97.66, abs=0.05)


def test_backward_keeps_only_the_packed_weight(device):
    weight, saved = mx.quantize(torch.randn(8, 64, device=device), "mxfp4"), []
    x = torch.randn(3, 64, device=device, dtype=torch.bfloat16, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        mx.linear(x, weight).sum().backward()
    assert [tensor.data_ptr() for tensor in saved] == [weight.data.data_ptr(), weight.scales.data_ptr()]
    assert_near(x.grad, values(weight).sum(0).expand(3, 64))


def test_autocast_chooses_the_dtype_as_for_nn_linear(device):
    layer, x = mx.Linear.from_linear(torch.nn.Linear(32, 4, device=device), "mxfp8"), torch.randn(32, device=device)
    with torch.autocast(device.type, torch.bfloat16):
        y = layer(x)
    assert torch.equal(y, layer(x).bfloat16())


@pytest.mark.parametrize("batch", [(), (2,)])
def test_opcheck(device, batch):
    x, bias = (torch.randn(shape, device=device, requires_grad=True) for shape in [(2, 3, 96), (*batch, 5)])
    packed, operators = mx.quantize(torch.randn(*batch, 5, 96, device=device), "mxfp4"), torch.ops.tilewright
    weight = packed.data, packed.scales, packed.format
    torch.library.opcheck(operators.mx_linear, (x, bias, *weight, torch.float32, None, ""))
    torch.library.opcheck(operators.mx_linear_grad, (torch.randn(2, 3, 5, device=device), *weight, torch.float16))
    torch.library.opcheck(operators.mx_dequantize, (*weight, torch.bfloat16))
    torch.library.opcheck(
        operators.mx_quantize, (x.detach().transpose(0, 1), "mxfp8"), {"scale_alg": 1, "round_mode": 0}
    )


@pytest.mark.parametrize("size", [32, 96, 544, 2880])
def test_fake_and_real_strides_agree(device, size):
    packed, x = mx.quantize(torch.randn(size, 96, device=device), "mxfp4"), torch.randn(96, 3, device=device).t()
    arguments = (x, None, packed.data, packed.scales, "mxfp4", torch.float32, None, "")
    torch.library.opcheck(torch.ops.tilewright.mx_linear, arguments, test_utils="test_faketensor")


def test_compiles_into_one_graph(device):
    layer = mx.Linear.from_linear(torch.nn.Linear(96, 544, device=device), "mxfp8")
    experts = mx.quantize(torch.randn(2, 32, 544, device=device), "mxfp4")

    def model(x):
        hidden = layer(x)
        packed = mx.quantize(hidden, "mxfp4")
        return mx.linear(hidden, experts), mx.linear(packed, experts[0]), packed.dequantize()

    def both_passes(function, x):
        outputs = function(x)
        return *outputs, *torch.autograd.grad(outputs[0].sum(), [x, layer.bias])

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for rows in (3, 7):
        x = torch.randn(rows, 96, device=device, requires_grad=True)
        torch.testing.assert_close(both_passes(compiled, x), both_passes(model, x))


@formats
def test_a_layer_survives_casts_copies_and_files(device, format):
    dense = torch.nn.Linear(64, 6, device=device)
    layer, x = mx.Linear.from_linear(dense, format), torch.randn(3, 64, device=device)
    assert layer.bias is dense.bias
    assert_near(layer(x), values(x) @ values(layer.weight).T + values(dense.bias))

    empty = mx.Linear.from_linear(torch.nn.Linear(64, 6, device="meta"), format).to_empty(device=device)
    empty.load_state_dict(reloaded(layer.state_dict()))
    for other in (empty, copy.deepcopy(layer), mx.Linear(reloaded(layer.weight), dense.bias.detach())):
        assert torch.equal(other(x), layer(x))
    cast = copy.deepcopy(layer).to(torch.bfloat16)
    assert (cast.bias.dtype, cast(x.bfloat16()).dtype) == (torch.bfloat16, torch.bfloat16)
    assert torch.equal(cast.weight.dequantize(), layer.weight.dequantize())


def test_version_1_still_loads():
    saved = torch.load(FIXTURE, weights_only=True)
    for format in ("mxfp8", "mxfp4"):
        layer = mx.Linear.from_linear(torch.nn.Linear(64, 2), format)
        layer.load_state_dict(saved[f"{format} layer"])
        assert torch.equal(layer(torch.eye(64)), saved["values"].T + torch.tensor([1.0, -2.0]))
        assert torch.equal(saved[f"{format} tensor"].dequantize(), saved["values"])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"weight_format": torch.tensor([2, 4])}, ValueError, "version 2, but this release reads 1"),
        ({"weight_format": torch.tensor([1, 8])}, ValueError, "8 bits, but the layer is mxfp4"),
        (
            {"weight_scales": torch.ones(2, 2, dtype=torch.bfloat16)},
            TypeError,
            "weight_scales has dtype torch.bfloat16",
        ),
    ],
)
def test_a_foreign_state_is_refused_before_anything_is_copied(change, error, message):
    layer, other = (mx.Linear.from_linear(torch.nn.Linear(64, 2), "mxfp4") for _ in range(2))
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises(error, match=message):
        layer.load_state_dict(other.state_dict() | change)
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)


X = torch.ones(2, 64)
WEIGHT = mx.quantize(X, "mxfp8")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mx.quantize(X, "fp4"), ValueError, "format is 'fp4', but must be one of 'mxfp8', 'mxfp4'"),
        (lambda: mx.quantize(X.double(), "mxfp4"), TypeError, "x has dtype torch.float64"),
        (lambda: mx.quantize(X[:, 1:], "mxfp4"), ValueError, "even extent"),
        (lambda: mx.quantize(X, "mxfp4", scale_rule="ceil"), ValueError, "mxfp4: scale_rule is 'ceil'"),
        (lambda: mx.quantize(X, "mxfp8", round_mode="floor"), ValueError, "mxfp8: round_mode is 'floor'"),
        (lambda: mx.MXTensor(WEIGHT.data, WEIGHT.scales, "mxfp4"), ValueError, r"needs \[2, 4\]"),
        (lambda: mx.MXTensor(X.to(torch.float8_e5m2), WEIGHT.scales, "mxfp8"), TypeError, "data has dtype"),
        (lambda: WEIGHT.dequantize(torch.int32), TypeError, "dtype is torch.int32"),
        (lambda: WEIGHT.to(torch.float16), TypeError, "dequantize"),
        (lambda: WEIGHT[:, :32], IndexError, "too many indices"),
        (lambda: WEIGHT[..., :32], IndexError, "last axis is packed"),
        (lambda: WEIGHT.__setstate__({"version": 2}), ValueError, "version 2"),
        (lambda: mx.linear(X, X), TypeError, "weight is a <class 'torch.Tensor'>"),
        (lambda: mx.linear(X[:, :32], WEIGHT), ValueError, r"x has shape \[2, 32\]"),
        (lambda: mx.linear(X.byte(), WEIGHT), TypeError, "x has dtype torch.uint8"),
        (lambda: mx.linear(X, WEIGHT, X), ValueError, "bias has shape"),
        (lambda: mx.linear(X, WEIGHT.to("meta")), ValueError, "weight is on meta"),
        (lambda: mx.linear(X[0], WEIGHT[None]), ValueError, r"must be \[..., M, K\]"),
        (lambda: mx.linear(X.expand(3, 2, 64), WEIGHT[:, None]), ValueError, "broadcast"),
        (lambda: mx.Linear.from_linear(torch.nn.Linear(48, 2), "mxfp8"), ValueError, "K a multiple of 32"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_forward_mode_derivative_is_refused():
    weight, x = mx.quantize(torch.ones(2, 32), "mxfp4"), torch.ones(32)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda x: mx.linear(x, weight), (x,), (x,))
