"""Fine-tunes gpt-oss with LoRA while its experts stay in MXFP4, and saves a standard packed checkpoint.

    python examples/finetune_gpt_oss.py                  # a toy model, in seconds and with no download
    python examples/finetune_gpt_oss.py --model openai/gpt-oss-20b --text notes.txt --learning-rate 2e-4 --output tuned

It needs the `hf` extra and peft.
"""

import argparse
import tempfile
from pathlib import Path

import peft
import torch
import transformers

from tilewright.hf import load_gpt_oss

TEXT = "Four bits for a weight, and one scale for every thirty-two. " * 20
CONTEXT = 64


def write_toy_model(folder: Path) -> Path:
    """An untrained dense gpt-oss that reads bytes."""
    tokenizer = transformers.ByT5Tokenizer(extra_ids=0)
    config = transformers.GptOssConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_local_experts=8,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=16,
        initializer_range=0.15,
    )
    transformers.GptOssForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def fine_tune(options: argparse.Namespace, scratch: Path) -> None:
    source = options.model or write_toy_model(scratch / "toy")
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    text = options.text.read_text("utf-8-sig") if options.text else TEXT
    tokens = torch.tensor(tokenizer(text, add_special_tokens=False).input_ids)
    if len(tokens) < CONTEXT:
        raise SystemExit(f"{options.text} has {len(tokens)} tokens, but at least {CONTEXT} are needed")
    examples = [{"input_ids": row, "labels": row} for row in tokens.unfold(0, CONTEXT, CONTEXT)]

    model = load_gpt_oss(source, device=options.device, quantize=True)
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj", "k_proj", "v_proj", "o_proj"]))
    arguments = transformers.TrainingArguments(
        str(scratch),
        max_steps=options.steps,
        learning_rate=options.learning_rate,
        per_device_train_batch_size=4,
        gradient_checkpointing=True,
        logging_steps=20,
        save_strategy="no",
        use_cpu=options.device == "cpu",
    )
    transformers.Trainer(model, arguments, train_dataset=examples).train()

    model = model.merge_and_unload().eval()
    sample = model.generate(tokens[None, :16].to(model.device), max_new_tokens=44, do_sample=False)
    print(tokenizer.decode(sample[0]))
    if options.output:
        model.save_pretrained(options.output)
        tokenizer.save_pretrained(options.output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a folder or a name on the Hub (default: a toy model)")
    parser.add_argument("--text", type=Path, help="a UTF-8 file to learn (default: one sentence)")
    parser.add_argument("--output", type=Path, help="where to save the result (default: nowhere)")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--learning-rate", type=float, default=1e-2)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    transformers.set_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        fine_tune(parser.parse_args(), Path(folder))
