import inspect
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tilewright import clipped_swiglu, ops

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
OPTIONS = {"dim": -1, "alpha": 1.702, "limit": 7.0, "bias": 1.0, "interleaved": True, "clamp_mode": 0}
SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0, 7.0, -7.0, 1e-40, -200.0, 3e4]


def clamp(x, low, high):
    """With a gradient at the bounds and none at NaN, whichever way this PyTorch treats them."""
    return torch.where((low <= x) & (x <= high), x, x.detach().clamp(low, high))


def reference(x, group_index=None, *, dim=-1, alpha=1.702, limit=7.0, bias=1.0, interleaved=True, clamp_mode=0):
    matrix = x.reshape(math.prod(x.shape[:dim]), math.prod(x.shape[dim:]))
    live = len(matrix) if group_index is None else min(int(group_index.sum()), len(matrix))
    a, b = (matrix[:live, ::2], matrix[:live, 1::2]) if interleaved else matrix[:live].tensor_split(2, 1)
    b = clamp(b, -limit, limit)
    if clamp_mode:
        y = clamp(a * a.sigmoid(), -math.inf, limit) * b
    else:
        a = clamp(a, -math.inf, limit)
        y = a * (alpha * a).sigmoid() * (b + bias)
    shape = list(x.shape)
    shape[dim] //= 2
    return torch.cat([y, y.new_zeros(len(matrix) - live, y.shape[1])]).reshape(shape)


def both_passes(function, x, grad_y, *arguments, **options):
    x = x.detach().requires_grad_()
    y = function(x, *arguments, **options)
    return y, *torch.autograd.grad(y, x, grad_y)


def assert_matches_reference(x, grad_y, group_index=None, **options):
    got = both_passes(clipped_swiglu, x, grad_y, group_index, **options)
    want = both_passes(reference, x.double(), grad_y.double(), group_index, **options)
    for ours, exact in zip(got, want, strict=True):
        rtol = max(torch.finfo(x.dtype).eps, 4e-6)
        torch.testing.assert_close(ours, exact.to(x.dtype), rtol=rtol, atol=2e-5, equal_nan=True)


@given(data=st.data())
def test_any_shape_layout_and_option(backend, data):
    shape = [*data.draw(st.lists(st.integers(0, 3), max_size=7)), data.draw(st.integers(1, 150))]
    dim, dtype = data.draw(st.integers(-len(shape), len(shape) - 1)), data.draw(st.sampled_from(DTYPES))
    grad_y = torch.randn(shape).to(backend, dtype)
    shape[dim] *= 2
    order = data.draw(st.permutations(range(len(shape))))
    x = torch.empty_permuted([*shape[:-1], shape[-1] + 1], order, dtype=dtype, device=backend)[..., 1:]
    x.copy_(torch.randn(shape) * 5)
    counts = data.draw(st.lists(st.integers(0, 4), max_size=3))
    options = {"alpha": [1.702, -0.5], "limit": [7.0, 1.5, math.inf], "bias": [1.0, -0.25]}
    options |= {"interleaved": [True, False], "clamp_mode": [0, 1]}
    options = {name: data.draw(st.sampled_from(values)) for name, values in options.items()}
    assert_matches_reference(x, grad_y, torch.tensor(counts, device=backend) if counts else None, dim=dim, **options)


@pytest.mark.parametrize("dtype", DTYPES)
def test_special_values(backend, dtype):
    x = torch.cartesian_prod(torch.tensor(SPECIAL), torch.tensor(SPECIAL)).to(backend, dtype)
    assert_matches_reference(x, torch.ones_like(x[:, :1]))


def test_sigmoid_is_accurate_over_its_whole_range(device):
    gates = torch.linspace(-87, 40, 200_001, device=device)
    y = clipped_swiglu(torch.stack([gates, torch.ones_like(gates)], 1), limit=math.inf, clamp_mode=1)
    torch.testing.assert_close(y[:, 0].double(), torch.nn.functional.silu(gates.double()), rtol=3e-7, atol=0)


def test_rows_past_the_groups_are_positive_zero_whatever_they_hold(backend):
    x = torch.ones(5, 70, device=backend)
    x[2:] = math.nan
    for result in both_passes(clipped_swiglu, x, x[:, :35], torch.tensor([1, 0, 1], device=backend)):
        assert (result[:2] > 0).all()
        assert not result[2:].view(torch.int32).any()


@pytest.mark.parametrize(
    "change", [{"dim": 0}, {"alpha": 1.0}, {"limit": 1.0}, {"bias": 0.0}, {"interleaved": False}, {"clamp_mode": 1}]
)
def test_each_option_changes_the_result(change):
    x = torch.randn(4, 4) * 3
    assert not torch.equal(clipped_swiglu(x, **change), clipped_swiglu(x))


@pytest.mark.parametrize("function", [clipped_swiglu, ops.clipped_swiglu, ops.clipped_swiglu_grad])
def test_defaults_are_those_of_gpt_oss(function):
    assert {name: inspect.signature(function).parameters[name].default for name in OPTIONS} == OPTIONS


def test_out_may_be_a_column(device):
    x, buffer = torch.randn(64, 2, device=device), torch.ones(64, 2, device=device)
    column = buffer[:, :1]
    assert clipped_swiglu(x, out=column) is column
    assert torch.equal(buffer, torch.cat([clipped_swiglu(x), torch.ones_like(column)], 1))
    assert buffer._version > 0


def test_out_is_refused_where_a_gradient_would_be_lost():
    x, out = torch.randn(4, requires_grad=True), torch.zeros(2)
    with pytest.raises(RuntimeError, match="out= is not differentiable"):
        clipped_swiglu(x, out=out)
    assert not out.any()
    with torch.no_grad():
        assert clipped_swiglu(x, out=out).all()


def test_only_the_input_is_saved():
    x, saved = torch.randn(3, 8, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda nothing: nothing):
        clipped_swiglu(x)
    assert [tensor.data_ptr() for tensor in saved] == [x.data_ptr()]


def test_a_second_derivative_is_refused():
    x = torch.randn(8, requires_grad=True)
    (grad,) = torch.autograd.grad(clipped_swiglu(x).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        grad.sum().backward()


def test_a_forward_mode_derivative_is_refused():
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(clipped_swiglu, (torch.ones(8),), (torch.ones(8),))


def test_flush_to_zero_changes_no_bit():
    x = torch.full((64, 1024), 1e-40)
    want = clipped_swiglu(x)
    torch.set_flush_denormal(True)
    try:
        got = clipped_swiglu(x)
    finally:
        torch.set_flush_denormal(False)
    assert want.all()
    assert torch.equal(got, want)


def test_work_is_ordered_on_a_side_stream_without_waiting(cuda):
    x, counts = torch.randn(4096, 1024, device=cuda), torch.tensor([4000], device=cuda)
    want, stream = clipped_swiglu(x + 1, counts), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**9)
        got = clipped_swiglu(x.add_(1), counts)
    assert not stream.query()
    stream.synchronize()
    assert torch.equal(got, want)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": torch.ones(2, 4, dtype=torch.float64)}, TypeError, "x has dtype torch.float64"),
        ({"x": torch.ones(2, 4, dtype=torch.complex64)}, TypeError, "x has dtype torch.complex64"),
        ({"x": torch.ones(2, 4).to_sparse()}, TypeError, "x is a .*sparse"),
        ({"x": torch.ones(2, 5)}, ValueError, r"x has shape \[2, 5\]"),
        ({"x": torch.ones(2, 4, dtype=torch.float16)}, TypeError, "y has dtype float32, but must be float16"),
        ({"x": torch.ones(4, 4)}, ValueError, r"y has shape \[2, 2\], but must have shape \[4, 2\]"),
        ({"group_index": torch.ones(2)}, TypeError, "group_index has dtype float32"),
        ({"group_index": torch.ones(2, dtype=torch.int64, device="meta")}, ValueError, "group_index is on meta"),
        ({"dim": 2}, ValueError, "dim is 2"),
        ({"limit": math.nan}, ValueError, "limit is nan"),
        ({"clamp_mode": 2}, ValueError, "clamp_mode is 2"),
    ],
)
def test_errors_name_the_operand_and_write_nothing(arguments, error, message):
    out = torch.zeros(2, 2)
    with pytest.raises(error, match=message):
        clipped_swiglu(**{"x": torch.ones(2, 4)} | arguments, out=out)
    assert not out.any()


@pytest.mark.parametrize("change", [{}, {"dim": 1, "interleaved": False, "clamp_mode": 1}])
def test_opcheck(device, change):
    x = torch.randn(3, 6, 4, device=device).transpose(1, 2)
    counts, options = torch.tensor([2], device=device) if change else None, OPTIONS | change
    y = clipped_swiglu(x, counts, **options)
    torch.library.opcheck(torch.ops.tilewright.clipped_swiglu, (x.detach().requires_grad_(), counts), options)
    torch.library.opcheck(torch.ops.tilewright.clipped_swiglu_into, (y, x, counts), options)
    torch.library.opcheck(torch.ops.tilewright.clipped_swiglu_grad, (y, x, counts), options)


def test_compiles_into_one_graph(device):
    compiled = torch.compile(clipped_swiglu, fullgraph=True, dynamic=True)
    for rows in (3, 5):
        x, grad_y = torch.randn(rows, 16, device=device), torch.randn(rows, 8, device=device)
        torch.testing.assert_close(both_passes(compiled, x, grad_y), both_passes(clipped_swiglu, x, grad_y))
    assert torch.equal(compiled(x, out=grad_y), clipped_swiglu(x))
