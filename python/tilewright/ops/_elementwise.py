"""What the operators on the broadcasting engine share: making their outputs.

`arguments` is the `locals()` of a function whose parameters are the operator's inputs and `out`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from .. import _call
from .._memory import new_output, new_output_like


def _new_outputs(op: str, inputs: Mapping[str, Tensor], count: int) -> list[Tensor]:
    """They take the layout of an input that has their shape, so that channels_last operands stay on the fast path."""
    shape = _call.infer(op, **inputs)[0].shape
    for tensor in inputs.values():
        if tensor.shape == shape:
            return [new_output_like(tensor) for _ in range(count)]
    return [new_output(shape, tensor.dtype, tensor.device) for _ in range(count)]


def run_with_outputs(op: str, arguments: Mapping[str, Any], names: Sequence[str]) -> tuple[Tensor, ...]:
    inputs = dict(arguments)
    out = inputs.pop("out")
    if out is None:
        out = _new_outputs(op, inputs, len(names))
    elif not isinstance(out, Sequence):
        raise TypeError(f"{op}: out is a {type(out).__name__}, but must be a sequence: {', '.join(names)}")
    elif len(out) != len(names):
        raise ValueError(f"{op}: out has {len(out)} entries, but must have {len(names)}: {', '.join(names)}")
    _call.run(op, **inputs, **dict(zip(names, out, strict=True)))
    return tuple(out)


def run_with_output(op: str, arguments: Mapping[str, Any], name: str) -> Tensor:
    out = arguments["out"]
    return run_with_outputs(op, {**arguments, "out": None if out is None else [out]}, [name])[0]
