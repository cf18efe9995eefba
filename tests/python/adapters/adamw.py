from tilewright import ops


def apply_adam_w_quant(inputs, dtypes, attrs, device):
    return dict(zip(("var", "m", "v", "absmax_m", "absmax_v"), ops.apply_adam_w_quant(**inputs, **attrs), strict=True))


def dynamic_map(inputs, dtypes, attrs, device):
    return {"qmap_m": ops.dynamic_map(signed=True), "qmap_v": ops.dynamic_map(signed=False)}


ADAPTERS = {"apply_adam_w_quant": apply_adam_w_quant, "dynamic_map": dynamic_map}
