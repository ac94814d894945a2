"""Runs a script when it is told to: `turn.py SCRIPT [ARGUMENT...]` prints `ready`, and waits for a line of input.

Importing transformers takes longer than most workloads do. This way many runs import at once, and then have the card
and the host to themselves, one after another.
"""

import runpy
import sys

import peft  # noqa: F401
import timm  # noqa: F401
from transformers import GPT2LMHeadModel, LlamaForCausalLM, Trainer  # noqa: F401

print("ready", flush=True)
input()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
