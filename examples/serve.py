"""Answers a question with a quantised checkpoint, or with a float one that is quantised as it loads.

python examples/serve.py NAME_OR_FOLDER [int8|int4|fp8|mxfp4|nvfp4]
"""

import sys

import gemmsmith
import torch
from transformers import AutoTokenizer

name, *weights = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
model = gemmsmith.torch.from_pretrained(name, *weights, device_map=device)
print(gemmsmith.torch.report(model))

tokenizer = AutoTokenizer.from_pretrained(name)
question = "What is a matrix?"
if tokenizer.chat_template:
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
else:
    prompt = tokenizer(question, return_tensors="pt")
tokens = model.generate(**prompt.to(device), max_new_tokens=40, do_sample=False)
print(tokenizer.decode(tokens[0], skip_special_tokens=True))
