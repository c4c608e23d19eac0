"""Continues a prompt with an RWKV-7 checkpoint.

    pip install rwkv  # for its World tokenizer
    python examples/generate.py model.pth "The Eiffel Tower is in" --temperature 1 --top-p 0.5

A prompt of nothing but numbers is taken as token ids, and the new ids are printed.
"""

import argparse
from importlib.resources import files

import hone

END_OF_TEXT = 0

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("checkpoint")
parser.add_argument("prompt", nargs="+")
parser.add_argument("--count", type=int, default=20, help="the most tokens to add")
parser.add_argument("--temperature", type=float, default=0, help="0 is greedy")
parser.add_argument("--top-k", type=int)
parser.add_argument("--top-p", type=float, default=1)
parser.add_argument("--seed", type=int)
parser.add_argument("--device", default="cuda")
arguments = parser.parse_args()


def continued(prompt, stop):
    model = hone.rwkv7.Model(arguments.checkpoint, device=arguments.device)
    settings = {name: vars(arguments)[name] for name in ("temperature", "top_k", "top_p", "seed")}
    return model.generate([prompt], arguments.count, stop=stop, **settings)[0]


if all(word.isdecimal() for word in arguments.prompt):
    print(*continued([int(word) for word in arguments.prompt], stop=[]))
else:
    try:
        from rwkv.rwkv_tokenizer import TRIE_TOKENIZER
    except ImportError:
        parser.error("a prompt in words needs the tokenizer: pip install rwkv")
    tokenizer = TRIE_TOKENIZER(str(files("rwkv") / "rwkv_vocab_v20230424.txt"))
    text = " ".join(arguments.prompt)
    ids = continued(tokenizer.encode(text), stop=[END_OF_TEXT])
    # A token is bytes, and may end within a character. The end of the text has none.
    added = b"".join(tokenizer.idx2token.get(each, b"") for each in ids)
    print(text + added.decode(errors="replace"))
