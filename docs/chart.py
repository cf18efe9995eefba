"""Draws performance.png from the output of `tilewright bench --json`: python docs/chart.py results.json ..."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

PANELS = {
    "adamw/gpt2/fp32": "AdamW step, fp32",
    "adamw/gpt2/bf16": "AdamW step, bf16",
    "lamb_step/gpt2/fp32": "LAMB step",
    "rmsprop_step/gpt2/fp32": "Centered RMSProp step",
    "swiglu/forward/float32/new": "SwiGLU forward",
    "swiglu/backward/float32/new": "SwiGLU backward",
    "operator/float32/scalars/lamb_apply_optimizer_assign": "LAMB OptimizerAssign",
    "matmul/b8m1/nk/mxfp4/float": "MXFP4 product, 1 row",
    "quantize/mxfp8/float32/new": "Quantize to MXFP8",
    "matmul/b1m512/nk/mxfp4/float": "MXFP4 product, 512 rows",
    "experts/forward/1-token": "gpt-oss experts, 1 token",
    "experts/forward/512-token": "gpt-oss experts, 512 tokens",
}


def draw(axes, title, result):
    ours, *peers, _ = result["timings"]
    shown = [ours, *sorted(peers, key=lambda peer: peer["milliseconds"])[:3]]
    times = [timing["milliseconds"] for timing in shown]
    bars = axes.barh([timing["contender"] for timing in shown], times, color=["#1f6feb"] + ["#adb5bd"] * 3)
    axes.bar_label(bars, [f"{time:.3g}" if time < 100 else f"{time:,.0f}" for time in times], padding=6)
    axes.axvline(ours["milliseconds"] * ours["share_of_ceiling"], color="#d9480f", linestyle="--")
    axes.set(title=title, xlim=(0, 1.25 * max(times)), ylim=(3.6, -0.6), xticks=[])
    axes.spines[["top", "right", "bottom"]].set_visible(False)


if __name__ == "__main__":
    runs = [json.loads(Path(name).read_bytes()) for name in sys.argv[1:]]
    results = {result["workload"]: result for run in runs for result in run["results"]}
    figure, grid = plt.subplots(4, 3, figsize=(14, 8), layout="constrained")
    for axes, (workload, title) in zip(grid.flat, PANELS.items(), strict=True):
        draw(axes, title, results[workload])
    figure.suptitle("Milliseconds; shorter is better. Dashed: our work at the rate of add, copy or gemm.")
    figure.savefig(Path(__file__).with_name("performance.png"), dpi=90)
