from typing import Any

import torch

from .._formats import check_tensor
from ._linear import check_layer, linear
from ._tensor import FORMATS, STORAGE_VERSION, MXTensor, check_version, quantize


def _bits(format: str) -> int:
    return 8 // FORMATS[format].per_byte


class Linear(torch.nn.Module):
    """Replaces a frozen `nn.Linear`. It shares memory with `weight [N, K]` and `bias [N]`.

    The weight is held in the uint8 buffers `weight_data` and `weight_scales`, which `.to(dtype)` leaves alone.
    A third, `weight_format`, records the storage version and the bits in an element.
    """

    __module__ = "tilewright.mx"  # Pickled models hold this name.

    weight_data: torch.Tensor
    weight_scales: torch.Tensor
    weight_format: torch.Tensor
    bias: torch.nn.Parameter | None

    def __init__(self, weight: MXTensor, bias: torch.Tensor | None = None) -> None:
        super().__init__()
        shape = check_layer("mx.Linear", weight, bias)
        if len(shape) != 2:
            raise ValueError(f"mx.Linear: weight has shape {list(shape)}, but must be [N, K]")
        self.out_features, self.in_features = shape
        self.format = weight.format
        self.register_buffer("weight_data", weight.data)
        self.register_buffer("weight_scales", weight.scales)
        header = torch.tensor([STORAGE_VERSION, _bits(weight.format)], dtype=torch.uint8, device=weight.device)
        self.register_buffer("weight_format", header)
        if bias is not None and not isinstance(bias, torch.nn.Parameter):
            bias = torch.nn.Parameter(bias, requires_grad=bias.requires_grad)
        self.register_parameter("bias", bias)

    @staticmethod
    def from_linear(
        layer: torch.nn.Linear, format: str, *, scale_rule: str = "floor", round_mode: str = "rint"
    ) -> "Linear":
        """Quantizes the layer's weight, as `mx.quantize` does, and shares its bias."""
        weight = quantize(layer.weight, format, scale_rule=scale_rule, round_mode=round_mode)
        return Linear(weight, layer.bias).train(layer.training)

    @property
    def weight(self) -> MXTensor:
        return MXTensor(self.weight_data, self.weight_scales, self.format)

    def forward(self, input: torch.Tensor | MXTensor) -> torch.Tensor:
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        features = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{features}, bias={self.bias is not None}, format={self.format}"

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any, **options: Any) -> None:
        """Refuses, before anything is copied, bytes that would be read as something that they are not."""
        op = f"mx.Linear {prefix[:-1]}".rstrip()
        header = state_dict.get(prefix + "weight_format")
        if header is not None and not header.is_meta:
            check_version(op, int(header[0]))
            if (bits := int(header[1])) != _bits(self.format):
                raise ValueError(f"{op}: the saved elements have {bits} bits, but the layer is {self.format}")
        for name in ("weight_data", "weight_scales"):
            if (saved := state_dict.get(prefix + name)) is not None:
                check_tensor(op, name, saved, torch.uint8)
        super()._load_from_state_dict(state_dict, prefix, *rest, **options)
