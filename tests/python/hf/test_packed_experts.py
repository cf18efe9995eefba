import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import GptOssConfig
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts

from gpt_oss_reference import assert_close, decode
from tilewright.hf import PackedExperts


def random_layer(experts, hidden, intermediate, device="cpu", **options):
    layer = PackedExperts(experts, hidden, intermediate, **options)
    for name, weight in layer.state_dict().items():
        if name.endswith("bias"):
            weight.normal_()
        else:
            weight.random_(*((0, 256) if name.endswith("blocks") else (120, 124)))
    return layer.to(device)


def decoded(layer):
    sizes = {"hidden_size": layer.hidden_size, "intermediate_size": layer.intermediate_size}
    dense = GptOssExperts(GptOssConfig(num_local_experts=layer.num_experts, experts_implementation="eager", **sizes))
    state = layer.state_dict()
    for name in ("gate_up_proj", "down_proj"):
        state[name] = decode(state.pop(f"{name}_blocks"), state.pop(f"{name}_scales"))
    dense.load_state_dict(state, assign=True)
    dense.alpha, dense.limit = layer.alpha, layer.limit
    return dense.double()


def random_inputs(layer, tokens, slots=2):
    device = layer.down_proj_bias.device
    x, indices = torch.randn(tokens, layer.hidden_size), torch.randint(layer.num_experts, (tokens, slots))
    return x.to(device), indices.to(device), torch.rand(tokens, slots, device=device)


def both_passes(layer, x, indices, weights, grad_y):
    x, weights = x.detach().requires_grad_(), weights.detach().requires_grad_()
    y = layer(x, indices, weights)
    return y, *torch.autograd.grad(y, [x, weights, layer.gate_up_proj_bias, layer.down_proj_bias], grad_y)


def assert_matches_transformers(layer, x, indices, weights, grad_y, tolerance=2e-5):
    got = both_passes(layer, x, indices, weights, grad_y)
    want = both_passes(decoded(layer), x.double(), indices.long(), weights.double(), grad_y.double())
    for ours, exact in zip(got, want, strict=True):
        assert_close(ours, exact, tolerance)


@given(st.integers(1, 70), st.integers(1, 4), st.integers(1, 6), st.sampled_from([(32, 96), (96, 32), (544, 64)]))
def test_matches_transformers(device, tokens, slots, experts, sizes):
    layer = random_layer(experts, *sizes, device, alpha=1.5, limit=1.0)
    x, indices, weights = random_inputs(layer, tokens, slots)
    assert_matches_transformers(layer, x, indices, weights, torch.randn_like(x))


def test_matches_transformers_at_the_width_of_gpt_oss(device):
    layer = random_layer(2, 2880, 96, device)
    x, indices, weights = random_inputs(layer, 5)
    assert_matches_transformers(layer, x, indices, weights, torch.randn_like(x))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 2e-2), (torch.float16, 2e-3)])
def test_narrow_activations_with_float32_biases(backend, dtype, tolerance):
    layer = random_layer(3, 64, 96, backend, limit=100.0)
    x, indices, weights = random_inputs(layer, 20)
    assert layer(x.to(dtype), indices, weights).dtype == dtype
    assert_matches_transformers(layer, x.to(dtype), indices.int(), weights.to(dtype), x.to(dtype), tolerance)


def test_any_strides(backend):
    layer = random_layer(3, 64, 32, backend)
    x, indices, weights = (tensor.T.contiguous().T[1:] for tensor in random_inputs(layer, 9))
    assert_matches_transformers(layer, x, indices, weights, torch.ones(1, device=backend).expand_as(x))


def test_an_index_out_of_range_chooses_nothing(device):
    layer = random_layer(3, 32, 32, device)
    x, indices, weights = random_inputs(layer, 4)
    want = layer(x, indices[:, :1], weights[:, :1])
    indices[:, 1], weights[:, 1] = torch.tensor([-1, 3, 2**32, -(2**63)]), torch.nan
    y, grad_x, grad_weights, *_ = both_passes(layer, x, indices, weights, x)
    assert_close(y, want)
    assert grad_x.isfinite().all()
    assert not grad_weights[:, 1].any()


def test_a_nan_stays_in_its_token(device):
    layer = random_layer(2, 32, 32, device)
    x, indices, weights = random_inputs(layer, 20)
    x[7, 3] = torch.nan
    assert layer(x, indices, weights).isnan().any(1).nonzero().tolist() == [[7]]


def test_no_tokens(device):
    layer = random_layer(2, 32, 32, device)
    x, indices, weights = random_inputs(layer, 0)
    results = both_passes(layer, x, indices, weights, x)
    assert results[0].shape == (0, 32)
    assert not any(result.any() for result in results)


def test_repeats_bit_for_bit(device):
    layer = random_layer(5, 96, 64, device)
    x, indices, weights = random_inputs(layer, 700, 4)
    first, second = (both_passes(layer, x, indices, weights, x) for _ in range(2))
    assert all(map(torch.equal, first, second))


@pytest.mark.parametrize("wanted", range(4))
def test_each_gradient_alone(wanted):
    layer = random_layer(3, 32, 64)
    x, indices, weights = random_inputs(layer, 6)
    want = both_passes(layer, x, indices, weights, x)[1 + wanted]
    layer.requires_grad_(False)
    source = [x, weights, layer.gate_up_proj_bias, layer.down_proj_bias][wanted].requires_grad_()
    layer(x, indices, weights).backward(x.detach())
    assert torch.equal(source.grad, want)


def test_experts_take_4_25_bits_and_are_never_decoded():
    layer, weights = random_layer(4, 1024, 1024), 4 * 3 * 1024 * 1024
    assert sum(p.nbytes for p in layer.parameters() if not p.is_floating_point()) * 8 == 4.25 * weights
    x, indices, routing = random_inputs(layer, 4, 4)
    with torch.profiler.profile(profile_memory=True, activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        both_passes(layer, x, indices, routing, x)
        torch.set_num_threads(threads)
    allocated = sum(event.cpu_memory_usage for event in profile.events() if event.name == "aten::empty")
    assert 0 < allocated < 2 * weights / layer.num_experts  # Less than one expert in bfloat16.


def test_a_forward_mode_derivative_is_refused():
    layer = random_layer(2, 32, 32)
    x, indices, weights = random_inputs(layer, 3)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda weights: layer(x, indices, weights), (weights,), (weights,))


def test_cuda_does_not_wait_for_the_host(cuda):
    layer = random_layer(4, 64, 64, cuda)
    x, indices, weights = random_inputs(layer, 33)
    graph, _ = torch.cuda.CUDAGraph(), layer(x, indices, weights)
    with torch.no_grad(), torch.cuda.graph(graph):
        y = layer(x, indices, weights)
    indices.fill_(1)
    graph.replay()
    assert torch.equal(y, layer(x, indices, weights))


def test_opcheck(device):
    layer = random_layer(2, 32, 32, device)
    x, indices, weights = random_inputs(layer, 3)
    packed = [weight for weight in layer.parameters() if not weight.requires_grad]
    inputs = x.requires_grad_(), layer.gate_up_proj_bias, layer.down_proj_bias, indices, weights, *packed
    torch.library.opcheck(torch.ops.tilewright.mx_experts, inputs, {"alpha": 1.702, "limit": 7.0})


def test_compiles_into_one_graph(device):
    layer = random_layer(2, 32, 32, device)
    x, indices, weights = random_inputs(layer, 3)
    got = both_passes(torch.compile(layer, fullgraph=True, backend="aot_eager"), x, indices, weights, x)
    assert all(map(torch.equal, got, both_passes(layer, x, indices, weights, x)))


@pytest.mark.parametrize(
    ("place", "value", "error", "message"),
    [
        (0, torch.ones(3, 32, dtype=torch.float64), TypeError, "x has dtype torch.float64"),
        (0, torch.ones(1, 3, 32), ValueError, r"x has shape \[1, 3, 32\]"),
        (0, torch.ones(3, 64), ValueError, r"down_weight has shape \[2, 32, 32\], but must have shape \[-1, 64, -1\]"),
        (1, torch.ones(3, 2), TypeError, "indices has dtype float32"),
        (2, torch.ones(3, 5), ValueError, r"routing_weights has shape \[3, 5\], but must have shape \[3, 2\]"),
        (2, torch.ones(3, 2, device="meta"), ValueError, "routing_weights is on meta"),
    ],
)
def test_errors_name_the_operand(place, value, error, message):
    layer = random_layer(2, 32, 32)
    inputs = list(random_inputs(layer, 3))
    inputs[place] = value
    with pytest.raises(error, match=message):
        layer(*inputs)
