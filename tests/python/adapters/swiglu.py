from tilewright import ops

ADAPTERS = {
    "clipped_swiglu": lambda inputs, dtypes, attrs, device: {"y": ops.clipped_swiglu(**inputs, **attrs)},
    "clipped_swiglu_grad": lambda inputs, dtypes, attrs, device: {"grad_x": ops.clipped_swiglu_grad(**inputs, **attrs)},
}
