from tilewright import ops

STATE = ("var", "mg", "ms", "mom")


def apply_centered_rms_prop(inputs, dtypes, attrs, device):
    ops.apply_centered_rms_prop(*(inputs[name] for name in (*STATE, "lr", "rho", "momentum", "epsilon", "grad")))
    return {name: inputs[name] for name in STATE}


ADAPTERS = {"apply_centered_rms_prop": apply_centered_rms_prop}
