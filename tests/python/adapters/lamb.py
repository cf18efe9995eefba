import torch

from tilewright import ops

NEXT_M_V = (
    "input_mul3 input_mul2 input_realdiv1 input_mul1 input_mul0 input_realdiv0 input_mul4 "
    "mul0_x mul1_sub mul2_x mul3_sub1 mul4_x add2_y",
    "y1 y2 y3 y4",
)

# CANN's names for the inputs and the results, in call order.
NAMES = {
    "lamb_apply_optimizer_assign": (
        "grad inputv inputm input3 mul0_x mul1_x mul2_x mul3_x add2_y steps do_use_weight weight_decay_rate",
        "output0 inputv inputm",
    ),
    "lamb_apply_weight_assign": ("input0 input1 input2 input3 input_param", "input_param"),
    "lamb_next_m_v": NEXT_M_V,
    "lamb_next_m_v_with_decay": NEXT_M_V,
    "lamb_next_right": ("input_square input_mul2 mul2_x mul3_x truediv1_recip add2_y", "y1 y2"),
    "lamb_update_with_lr": (
        "input_greater1 input_greater_realdiv input_realdiv input_mul0 input_mul1 input_sub "
        "greater_y select_e minimum_y",
        "y",
    ),
    "lamb_update_with_lr_v2": ("x1 x2 x3 x4 x5 greater_y select_e", "y"),
}


def adapter(op, input_names, output_names):
    def run(inputs, dtypes, attrs, device):
        results = getattr(ops, op)(*(inputs[name] for name in input_names))
        results = results if isinstance(results, tuple) else (results,)
        # An operand that is updated in place keeps its rank 0, where the vectors store [1].
        return {
            name: torch.atleast_1d(result) if name in input_names else result
            for name, result in zip(output_names, results, strict=True)
        }

    return run


ADAPTERS = {op: adapter(op, inputs.split(), outputs.split()) for op, (inputs, outputs) in NAMES.items()}
