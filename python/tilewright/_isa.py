"""Which instruction set the CPU kernels use."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import _native

cap = 0  # A tw_isa; 0 is the best. It is not per thread, because autograd runs backward passes on its own threads.


def available_isas() -> list[str]:
    """The instruction sets that this CPU has and TILEWRIGHT_ISA allows, the best last."""
    return list(_native.isas())


@contextmanager
def limit_isa(name: str) -> Iterator[None]:
    """Makes CPU kernels use nothing better than this instruction set, in the whole process."""
    global cap
    isas = _native.isas()
    if name not in isas:
        raise ValueError(f"the ISA is {name!r}, but must be one that is available here: {', '.join(isas)}")
    before, cap = cap, isas[name]
    try:
        yield
    finally:
        cap = before
