"""Hugging Face's GPT-2 on gemmsmith: the same greedy tokens, and no product left to PyTorch outside attention.

pip install torch transformers && python examples/gpt2.py [cpu|cuda]
"""

import sys
import time

import gemmsmith
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "openai-community/gpt2"
PRODUCTS = {f"aten::{name}" for name in ("mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot")}

device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForCausalLM.from_pretrained(NAME).to(device)
prompt = tokenizer("The history of matrix multiplication begins", return_tensors="pt").to(device)


def generate(count: int) -> list[int]:
    tokens = model.generate(**prompt, max_new_tokens=count, do_sample=False, pad_token_id=tokenizer.eos_token_id)
    return tokens[0].tolist()


def show(label: str) -> list[int]:
    generate(2)
    start = time.perf_counter()
    tokens = generate(40)
    print(f"{label}, {time.perf_counter() - start:.2f} s: {tokenizer.decode(tokens)!r}")
    return tokens


stock = show("PyTorch")
with gemmsmith.torch.enable():
    ours = show("gemmsmith")
    gemmsmith.torch.counters(reset=True)
    with torch.profiler.profile() as profile:
        generate(4)
seen = sum(event.count for event in profile.key_averages() if event.key in PRODUCTS)
taken = gemmsmith.torch.counters().gemmsmith.total()
print(f"The tokens are {'the same' if ours == stock else 'different'}.")
print(f"The profiler saw {seen} products, and gemmsmith computed {taken}.")

gemmsmith.torch.convert(model, "int8")
show("With 8-bit weights")
sys.exit(ours != stock or seen != taken)
