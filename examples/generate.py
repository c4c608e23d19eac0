"""Continues a prompt greedily with an RWKV-7 checkpoint. Tokenising is up to you.

python examples/generate.py model.safetensors 34 105 110 --count 20
"""

import argparse

import hone

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkpoint")
parser.add_argument("prompt", type=int, nargs="+", help="token ids")
parser.add_argument("--count", type=int, default=20)
parser.add_argument("--device", default="cuda")
arguments = parser.parse_args()

model = hone.rwkv7.Model(arguments.checkpoint, device=arguments.device)
state = model.state(1)
tokens = arguments.prompt
for _ in range(arguments.count):
    tokens = [int(model.forward([tokens], state).argmax())]
    print(*tokens, end=" ", flush=True)
print()
