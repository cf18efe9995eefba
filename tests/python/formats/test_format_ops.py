import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tilewright import ops

ML_DTYPES = {
    "float8_e4m3fn": ml_dtypes.float8_e4m3fn,
    "float8_e5m2": ml_dtypes.float8_e5m2,
    "float8_e8m0": ml_dtypes.float8_e8m0fnu,
    "float4_e2m1": ml_dtypes.float4_e2m1fn,
}
BYTES = torch.arange(256, dtype=torch.uint8)


def unpacked(codes, format):
    codes = codes.view(torch.uint8).cpu()
    return (torch.stack([codes & 15, codes >> 4], -1).flatten(-2) if "float4" in format else codes).numpy()


def values_of(codes, format):
    return unpacked(codes, format).view(ML_DTYPES[format]).astype(np.float32)


def assert_same_floats(got, want):
    np.testing.assert_array_equal(got, want)
    assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


@pytest.mark.parametrize("format", ML_DTYPES)
def test_every_code_decodes_as_in_ml_dtypes(backend, format):
    assert_same_floats(ops.decode(BYTES.to(backend), format).cpu().numpy(), values_of(BYTES, format))


@pytest.mark.parametrize("format", ["float8_e4m3fn", "float8_e5m2", "float4_e2m1"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_float_encodes_as_in_ml_dtypes(backend, format, dtype):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    with np.errstate(invalid="ignore"):
        want = x.float().numpy().astype(ML_DTYPES[format]).astype(np.float32)
    if format == "float4_e2m1":
        want[x.isnan().numpy()] = 0
    assert_same_floats(values_of(ops.encode(x.to(backend), format), format), want)


@pytest.mark.parametrize("format", ["hifloat8", "float4_e1m2"])
def test_codes_without_a_torch_dtype_come_back_as_bytes(backend, format):
    codes = BYTES.to(backend)
    assert torch.equal(ops.encode(ops.decode(codes, format), format), codes)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float4_e2m1fn_x2])
def test_torch_dtypes_name_and_carry_formats(device, dtype):
    x = torch.tensor([0.5, -1.5, 4, 6], device=device)
    codes = ops.encode(x, dtype)
    assert codes.dtype == dtype
    assert torch.equal(ops.decode(codes, dtype=torch.bfloat16), x.bfloat16())
    assert torch.equal(ops.decode(codes.view(torch.uint8), dtype, out=torch.empty_like(x).half()), x.half())


@pytest.mark.parametrize(
    ("element", "mode", "scale_alg"),
    [
        ("float8_e4m3fn", "FLOOR", 0),
        ("float8_e4m3fn", "RCEIL", 1),
        ("float8_e5m2", "FLOOR", 0),
        ("float4_e2m1fn_x2", "FLOOR", 0),
    ],
)
def test_quantization_agrees_with_torchao(device, element, mode, scale_alg):
    torchao = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor", reason="torchao is not installed")
    x, element = torch.randn(40, 256) * torch.logspace(-20, 20, 40)[:, None], getattr(torch, element)
    scales, codes = torchao.to_mx(x, element, 32, torchao.ScaleCalculationMode[mode])
    y, mxscale = ops.dynamic_mx_quant(x.to(device), dst_type=element, scale_alg=scale_alg)
    assert torch.equal(mxscale.view(torch.uint8).flatten().cpu(), scales.view(torch.uint8).flatten())
    assert torch.equal(y.view(torch.uint8).cpu(), codes.view(torch.uint8))


@given(
    shape=st.lists(st.integers(0, 70).map(lambda half: 2 * half), min_size=1, max_size=2),
    format=st.sampled_from(["float8_e4m3fn", "float8_e5m2", "float4_e2m1", "float4_e1m2"]),
    blocksize=st.sampled_from([32, 64, 1024]),
    axis=st.sampled_from([0, -1]),
)
def test_quantizing_twice_changes_nothing(device, shape, format, blocksize, axis):
    def round_trip(x):
        packed = ops.dynamic_mx_quant(x, axis=axis, dst_type=format, blocksize=blocksize)
        return ops.mx_dequant(*packed, format, axis=axis, blocksize=blocksize)

    x = torch.randn(shape, device=device)
    once = round_trip(x)
    assert torch.equal(round_trip(once), once)
    assert torch.dist(once, x) <= 0.25 * x.norm()


def test_flush_to_zero_changes_no_bits(backend):
    x = (torch.randn(600, 128) * 1e-39).to(backend)
    want = ops.mx_dequant(*ops.dynamic_mx_quant(x, dst_type=torch.float8_e4m3fn))
    torch.set_flush_denormal(True)
    try:
        got = ops.mx_dequant(*ops.dynamic_mx_quant(x, dst_type=torch.float8_e4m3fn))
    finally:
        torch.set_flush_denormal(False)
    assert torch.equal(got, want)
    assert torch.dist(want.double(), x.double()) < 0.05 * x.double().norm()


def test_outputs_may_be_slices_and_scales_flat(device):
    x = torch.randn(5, 96, device=device)
    y, mxscale = ops.dynamic_mx_quant(x)
    buffer = torch.full((5, 53), 77, dtype=torch.uint8, device=device)
    ops.dynamic_mx_quant(x, out=(buffer[:, 1:49], buffer[:, 49:52]))
    assert torch.equal(buffer[:, 1:49], y.view(torch.uint8))
    assert torch.equal(buffer[:, 49:52], mxscale.view(torch.uint8).flatten(1)[:, :3])
    assert (buffer[:, ::52] == 77).all()


def test_work_is_ordered_on_the_current_stream(cuda):
    x = torch.zeros(64, 64, device=cuda)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**7)
        assert (ops.mx_dequant(*ops.dynamic_mx_quant(x.fill_(3))) == 3).all()


def test_gpt_oss_blocks(backend):
    blocks, scales = torch.randint(256, (2, 5, 3, 16), dtype=torch.uint8), torch.randint(100, 150, (2, 5, 3)).byte()
    want = values_of(blocks, "float4_e2m1") * np.exp2(scales.numpy()[..., None] - 127.0)
    got = ops.mxfp4_dequant(blocks.to(backend), scales.to(backend))
    assert got.dtype == torch.bfloat16
    np.testing.assert_array_equal(got.cpu().float().numpy(), want.reshape(2, 5, 96))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float8_e4m3fn, torch.float4_e2m1fn_x2])
def test_nz_is_a_padded_permutation(device, dtype):
    x = torch.randint(256, (2, 19, 45), dtype=torch.uint8, device=device)
    want = torch.nn.functional.pad(x, (0, 19, 0, 13)).view(2, 2, 16, 2, 32).permute(0, 3, 1, 2, 4)
    got = ops.nz_pack(x.view(dtype))
    assert got.dtype == dtype
    assert torch.equal(got.view(torch.uint8), want)


def test_a_rounded_packed_scale_has_the_precision_of_float16(device):
    scale = torch.rand(500, device=device) + 0.5
    packed = ops.trans_quant_param(scale, torch.tensor(-2.0, device=device), round_mode=1).view(torch.int64)
    assert torch.equal(packed.int().view(torch.float32), scale.half().float())
    assert (packed >> 37 == 0x3FE).all()


FLOATS, CODES = torch.ones(2, 64), torch.ones(2, 64, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.decode(CODES), TypeError, "x has dtype uint8, so format"),
        (
            lambda: ops.decode(CODES.view(torch.float8_e5m2), "float8_e4m3fn"),
            TypeError,
            "x has dtype torch.float8_e5m2",
        ),
        (lambda: ops.decode(CODES, "hifloat8", dtype=torch.float64), ValueError, "dtype is torch.float64"),
        (lambda: ops.decode(CODES, "hifloat8", dtype=torch.float16, out=FLOATS), TypeError, "y has dtype float32"),
        (lambda: ops.decode([1], "hifloat8"), TypeError, "x is a <class 'list'>"),
        (lambda: ops.encode(FLOATS, "fp8"), ValueError, "format is 'fp8', but must be one of 'float8_e4m3fn'"),
        (lambda: ops.encode(FLOATS, "float8_e8m0"), TypeError, "float8_e8m0"),
        (lambda: ops.encode(FLOATS[:, 1:], "float4_e2m1"), ValueError, "even last extent"),
        (lambda: ops.encode(FLOATS.double(), "hifloat8"), TypeError, "x has dtype torch.float64"),
        (lambda: ops.encode(FLOATS.to_sparse(), "hifloat8"), TypeError, "x is a .*sparse"),
        (lambda: ops.dynamic_mx_quant(FLOATS.cfloat()), TypeError, "x has dtype torch.complex64"),
        (lambda: ops.dynamic_mx_quant(FLOATS, round_mode="up"), ValueError, "round_mode is 'up'"),
        (lambda: ops.dynamic_mx_quant(FLOATS, scale_alg=1), ValueError, "scale_alg is 1"),
        (lambda: ops.mx_dequant(CODES, CODES, "float8_e5m2"), ValueError, "mxscale has shape"),
        (lambda: ops.mx_dequant(CODES, CODES[:, :2].to("meta"), "float8_e5m2"), TypeError, "mxscale"),
        (lambda: ops.mxfp4_dequant(CODES, CODES), ValueError, "blocks has shape"),
        (lambda: ops.nz_pack(FLOATS), TypeError, "x has dtype float32"),
        (lambda: ops.trans_quant_param(FLOATS.half()), TypeError, "scale has dtype float16"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
