import torch
from torch import nn

from .._experts import mx_experts
from .._operators import refuse_tangents

BLOCK = 32


def _frozen_bytes(*shape: int) -> nn.Parameter:
    """Not a buffer, which DistributedDataParallel would broadcast before every forward pass."""
    return nn.Parameter(torch.zeros(shape, dtype=torch.uint8), requires_grad=False)


class PackedExperts(nn.Module):
    """Stands in for transformers' `GptOssExperts`, with the tensors of an MXFP4 checkpoint under their own names.

    It is differentiable in its input, its biases and the routing weights. The packed weights are frozen, and are never
    expanded. A new one holds zeros.
    """

    def __init__(
        self, num_experts: int, hidden_size: int, intermediate_size: int, *, alpha: float = 1.702, limit: float = 7.0
    ) -> None:
        super().__init__()
        for name, size in (("hidden_size", hidden_size), ("intermediate_size", intermediate_size)):
            if size <= 0 or size % BLOCK:
                raise ValueError(f"{name} is {size}, but MXFP4 needs a positive multiple of {BLOCK}")
        self.num_experts, self.hidden_size, self.intermediate_size = num_experts, hidden_size, intermediate_size
        self.alpha, self.limit = alpha, limit
        self.gate_up_proj_blocks = _frozen_bytes(num_experts, 2 * intermediate_size, hidden_size // BLOCK, BLOCK // 2)
        self.gate_up_proj_scales = _frozen_bytes(num_experts, 2 * intermediate_size, hidden_size // BLOCK)
        self.gate_up_proj_bias = nn.Parameter(torch.zeros(num_experts, 2 * intermediate_size))
        self.down_proj_blocks = _frozen_bytes(num_experts, hidden_size, intermediate_size // BLOCK, BLOCK // 2)
        self.down_proj_scales = _frozen_bytes(num_experts, hidden_size, intermediate_size // BLOCK)
        self.down_proj_bias = nn.Parameter(torch.zeros(num_experts, hidden_size))

    def forward(
        self, hidden_states: torch.Tensor, router_indices: torch.Tensor, routing_weights: torch.Tensor
    ) -> torch.Tensor:
        """Maps `[tokens, hidden]` to the same, given each token's `[tokens, top_k]` experts and their weights.

        An index outside `[0, num_experts)` chooses nothing.
        """
        biases = self.gate_up_proj_bias, self.down_proj_bias
        refuse_tangents("PackedExperts", hidden_states, routing_weights, *biases)
        y: torch.Tensor = mx_experts(
            hidden_states,
            *biases,
            router_indices,
            routing_weights,
            self.gate_up_proj_blocks,
            self.gate_up_proj_scales,
            self.down_proj_blocks,
            self.down_proj_scales,
            alpha=self.alpha,
            limit=self.limit,
        )[0]
        return y

    def extra_repr(self) -> str:
        return (
            f"{self.num_experts}, {self.hidden_size}, {self.intermediate_size}, alpha={self.alpha}, limit={self.limit}"
        )
