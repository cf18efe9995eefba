"""Integration with transformers. It needs the `hf` extra."""

from ._gpt_oss import load_gpt_oss as load_gpt_oss
from ._packed_experts import PackedExperts as PackedExperts
from .trainer import trainer_optimizer as trainer_optimizer
