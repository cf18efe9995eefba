import torch

from tilewright import ops


def dynamic_mx_quant(inputs, dtypes, attrs, device):
    y, mxscale = ops.dynamic_mx_quant(**inputs, **attrs | {"dst_type": dtypes["out.y"]})
    return {"y": y.view(torch.uint8), "mxscale": mxscale.view(torch.uint8)}


ADAPTERS = {
    "decode": lambda inputs, dtypes, attrs, device: {"y": ops.decode(**inputs, **attrs)},
    "encode": lambda inputs, dtypes, attrs, device: {"y": ops.encode(**inputs, **attrs).view(torch.uint8)},
    "dynamic_mx_quant": dynamic_mx_quant,
    "mxfp4_dequant": lambda inputs, dtypes, attrs, device: {"y": ops.mxfp4_dequant(**inputs)},
    "nz_pack": lambda inputs, dtypes, attrs, device: {"y": ops.nz_pack(**inputs)},
    "trans_quant_param": lambda inputs, dtypes, attrs, device: {"y": ops.trans_quant_param(**inputs, **attrs)},
}
