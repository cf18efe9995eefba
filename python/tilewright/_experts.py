"""The experts layer of gpt-oss as a differentiable PyTorch operator. Its weights are in the checkpoint's layout."""

from itertools import compress
from typing import Any

import torch
from torch import Tensor

from . import _call
from ._call import Dtype
from ._memory import new_output
from ._operators import check_one_device, define, define_gradient

_SHARED = (
    "Tensor indices, Tensor routing_weights, "
    "Tensor gate_up_blocks, Tensor gate_up_scales, Tensor down_blocks, Tensor down_scales"
)
_SHARED_NAMES = [argument.split()[1] for argument in _SHARED.split(",")]
_GRADIENTS = ("grad_x", "grad_routing_weights", "grad_gate_up_bias", "grad_down_bias")


def _shared_fields(shared: tuple[Tensor, ...]) -> dict[str, object]:
    indices, routing_weights, gate_up_blocks, gate_up_scales, down_blocks, down_scales = shared
    return {
        "indices": indices,
        "routing_weights": routing_weights,
        "gate_up_weight": (gate_up_blocks.flatten(2), Dtype.FLOAT4_E2M1),
        "gate_up_scale": (gate_up_scales, Dtype.FLOAT8_E8M0),
        "down_weight": (down_blocks.flatten(2), Dtype.FLOAT4_E2M1),
        "down_scale": (down_scales, Dtype.FLOAT8_E8M0),
    }


def _new_outputs(x: Tensor, indices: Tensor, gate_up_blocks: Tensor) -> tuple[Tensor, ...]:
    shapes = x.shape, (indices.numel(), gate_up_blocks.shape[1]), (indices.numel(), x.shape[-1])
    return tuple(new_output(shape, x.dtype, x.device) for shape in shapes)


def _forward_kernel(
    x: Tensor, gate_up_bias: Tensor, down_bias: Tensor, *shared: Tensor, **options: float
) -> tuple[Tensor, ...]:
    y, saved_gate_up, saved_down = _new_outputs(x, shared[0], shared[2])
    _call.run(
        "mx_experts",
        x=x,
        gate_up_bias=gate_up_bias,
        down_bias=down_bias,
        y=y,
        saved_gate_up=saved_gate_up,
        saved_down=saved_down,
        **_shared_fields(shared),
        **options,
    )
    return y, saved_gate_up, saved_down


def _fake_forward(
    x: Tensor, gate_up_bias: Tensor, down_bias: Tensor, *shared: Tensor, **options: float
) -> tuple[Tensor, ...]:
    named = dict(zip(_SHARED_NAMES, shared, strict=True))
    check_one_device("mx_experts", x=x, gate_up_bias=gate_up_bias, down_bias=down_bias, **named)
    return _new_outputs(x, shared[0], shared[2])


def _new_gradients(
    grad_y: Tensor, saved_gate_up: Tensor, saved_down: Tensor, *shared: Tensor, wanted: list[bool], **options: float
) -> list[Tensor]:
    """Only those wanted. The small ones are float32, which autograd rounds to their inputs' dtypes."""
    indices, _, gate_up_blocks, _, down_blocks, _ = shared
    shapes = grad_y.shape, indices.shape, gate_up_blocks.shape[:2], down_blocks.shape[:2]
    dtypes = grad_y.dtype, torch.float32, torch.float32, torch.float32
    return [new_output(*kind, grad_y.device) for kind in compress(zip(shapes, dtypes, strict=True), wanted)]


def _backward_kernel(
    grad_y: Tensor, saved_gate_up: Tensor, saved_down: Tensor, *shared: Tensor, wanted: list[bool], **options: float
) -> list[Tensor]:
    gradients = _new_gradients(grad_y, saved_gate_up, saved_down, *shared, wanted=wanted)
    _call.run(
        "mx_experts_grad",
        grad_y=grad_y,
        saved_gate_up=saved_gate_up,
        saved_down=saved_down,
        **_shared_fields(shared),
        **dict(zip(compress(_GRADIENTS, wanted), gradients, strict=True)),
        **options,
    )
    return gradients


def _save(ctx: Any, inputs: tuple[Tensor, ...], keyword_only_inputs: dict[str, float], output: list[Tensor]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output[1:], *inputs[3:])
    ctx.options = keyword_only_inputs


def _differentiate(ctx: Any, grad_y: Tensor | None, *unused: None) -> tuple[Tensor | None, ...]:
    result: list[Tensor | None] = [None] * (3 + len(_SHARED_NAMES))
    places = (0, 4, 1, 2)  # Of _GRADIENTS, among the inputs.
    wanted = [ctx.needs_input_grad[place] for place in places]
    if grad_y is not None:
        gradients = _backward(grad_y, *ctx.saved_tensors, wanted=wanted, **ctx.options)
        for place, gradient in zip(compress(places, wanted), gradients, strict=True):
            result[place] = gradient
    return tuple(result)


mx_experts = define(
    f"mx_experts(Tensor x, Tensor gate_up_bias, Tensor down_bias, {_SHARED}, *, float alpha, float limit)"
    " -> (Tensor y, Tensor saved_gate_up, Tensor saved_down)",
    _forward_kernel,
    _fake_forward,
)
_backward = define(
    f"mx_experts_grad(Tensor grad_y, Tensor saved_gate_up, Tensor saved_down, {_SHARED},"
    " *, bool[] wanted, float alpha, float limit) -> Tensor[]",
    _backward_kernel,
    _new_gradients,
)
define_gradient(mx_experts, _save, _differentiate, _backward)
