"""Allocates the outputs of operators."""

from collections.abc import Sequence

import torch

from . import _native

LARGE_BYTES = 4 << 20


def new_output(shape: Sequence[int], dtype: torch.dtype, device: torch.device | str) -> torch.Tensor:
    """`torch.empty`, for a tensor that is about to be written whole.

    Faulting in small pages costs several times a fused kernel's own time, so a large one asks for huge pages.
    """
    tensor = torch.empty(shape, dtype=dtype, device=device)
    if type(tensor) is torch.Tensor and tensor.is_cpu and tensor.nbytes >= LARGE_BYTES:
        _native.advise_huge_pages(tensor.data_ptr(), tensor.nbytes)
    return tensor
