"""gpt-oss checkpoints in the published layout, and transformers running their decoded weights."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import GptOssConfig, GptOssForCausalLM, Mxfp4Config

FIXTURE = Path(__file__).parent / "fixtures" / "gpt-oss"
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
SMALL = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 8,
    "vocab_size": 48,
    "sliding_window": 4,
}


def decode(blocks, scales):
    """As transformers holds dense experts: [experts, inputs, outputs]."""
    values = E2M1.to(blocks.device)[torch.stack([blocks & 15, blocks >> 4], -1).flatten(-2).long()]
    return (values * torch.exp2(scales[..., None] - 127.0)).flatten(-2).mT


def write_checkpoint(folder, **settings):
    """Random weights, large enough for the clamps to matter."""
    config = GptOssConfig(**SMALL | settings, dtype="bfloat16")
    with torch.device("meta"):
        shapes = {name: weight.shape for name, weight in GptOssForCausalLM(config).named_parameters()}
    tensors = {}
    for name, shape in shapes.items():
        if name.endswith("_proj"):
            blocks = shape[0], shape[2], shape[1] // 32
            tensors[f"{name}_blocks"] = torch.randint(256, (*blocks, 16), dtype=torch.uint8)
            tensors[f"{name}_scales"] = torch.randint(122, 126, blocks, dtype=torch.uint8)
        else:
            tensors[name] = torch.randn(shape, dtype=torch.bfloat16) * 0.2 + ("norm" in name)
    config.quantization_config = {"quant_method": "mxfp4"}
    config.save_pretrained(folder)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def load_decoded(folder, device="cpu"):
    """By transformers alone, in float32."""
    model, report = GptOssForCausalLM.from_pretrained(
        folder, quantization_config=Mxfp4Config(dequantize=True), output_loading_info=True
    )
    assert not any(report.values())
    for layer in model.model.layers:
        layer.mlp.experts.limit = getattr(model.config, "swiglu_limit", 7.0)  # Some versions ignore the config's.
    return model.to(device, torch.float32)


def assert_close(got, want, tolerance=2e-5):
    """Within a share of the largest value."""
    largest = want.abs().max().item() if want.numel() else 0
    torch.testing.assert_close(got.to(want.dtype), want, rtol=0, atol=tolerance * largest)
