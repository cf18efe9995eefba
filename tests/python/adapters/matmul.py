import torch

from tilewright import ops

CANN_DTYPES = {1: torch.float16, 27: torch.bfloat16, 34: "hifloat8"}


def transpose_quant_batch_mat_mul(inputs, dtypes, attrs, device):
    # FP8 mode may mix two formats, which one `format` cannot say.
    for name in ("x1", "x2"):
        if dtypes[f"in.{name}"].startswith("float8"):
            inputs[name] = inputs[name].view(getattr(torch, dtypes[f"in.{name}"]))
    options = attrs | {"format": dtypes["in.x2"], "dtype": CANN_DTYPES[attrs["dtype"]]}
    if options.pop("x2_format") == "nd":
        del options["x2_shape"]
    return {"y": ops.transpose_quant_batch_mat_mul(**inputs, **options)}


ADAPTERS = {"transpose_quant_batch_mat_mul": transpose_quant_batch_mat_mul}
