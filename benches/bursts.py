"""For each line of input, runs a few steps of a case of workloads/zoo.py, and prints the seconds that one takes.

Usage: python3 benches/bursts.py CASE
"""

import os
import runpy
import sys
import time
from pathlib import Path

import torch

ZOO = Path(__file__).resolve().parent.parent / "workloads" / "zoo.py"
STEPS_IN_A_ROW = 3
# On standby so many tensors get a line, which a long job has soon left behind.
FIRST_TENSORS = 100_000


def main() -> None:
    build, _, _ = runpy.run_path(str(ZOO))["CASES"][sys.argv[1]]
    step = build(False)
    for _ in range(5):
        step()
    for _ in range(FIRST_TENSORS):
        torch.empty(1, device="cuda")
    # Cores differ by more than what is measured, so every process takes the same one.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("ready", flush=True)
    for _ in sys.stdin:
        step()  # The first step finds the caches cold.
        torch.cuda.synchronize()
        begin = time.perf_counter()
        for _ in range(STEPS_IN_A_ROW):
            step()
        torch.cuda.synchronize()
        print((time.perf_counter() - begin) / STEPS_IN_A_ROW, flush=True)


if __name__ == "__main__":
    main()
