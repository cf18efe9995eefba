"""Forwards conformance cases to the installed package.

Each file in adapters/ has `ADAPTERS`: for each operator, a function of (inputs, dtypes, attrs, device).
"""

import runpy
from pathlib import Path

ADAPTERS = {
    op: adapter
    for path in sorted((Path(__file__).parent / "adapters").glob("*.py"))
    for op, adapter in runpy.run_path(str(path))["ADAPTERS"].items()
}


def run(op, inputs, dtypes, attrs, device):
    outputs = ADAPTERS[op]({name: tensor.to(device) for name, tensor in inputs.items()}, dtypes, attrs, device)
    return {name: tensor.cpu() for name, tensor in outputs.items()}
