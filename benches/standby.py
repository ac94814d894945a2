"""Measures what standby adds to a step of workloads/zoo.py.

Usage: dbg gpu collect --standby -- python3 benches/standby.py CASE [--pairs N] [--rounds N]

Standby cannot be turned off inside a process, and two Pythons differ by more than it costs. So this imports the
libraries once and forks pairs of children, of which one starts CUDA without the recorder. A host's pace changes from
second to second, so the two of a pair take short turns right after each other, on one core. The error is the standard
error over the pairs.
"""

import argparse
import importlib
import multiprocessing
import os
import random
import runpy
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import torch

ZOO = Path(__file__).resolve().parent.parent / "workloads" / "zoo.py"
WARM_UP_STEPS = 5
STEPS_IN_A_ROW = 3
# On standby so many tensors get a line, which a long job has soon left behind.
FIRST_TENSORS = 100_000
Step = Callable[[], object]


def has_recorder() -> bool:
    return any(name.read_text().startswith("dbg-gpu") for name in Path("/proc/self/task").glob("*/comm"))


def milliseconds(step: Step) -> float:
    begin = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - begin)


def take_turns(build: Callable[[bool], Step], is_on_standby: bool, parent: Connection) -> None:
    if not is_on_standby:
        del os.environ["CUDA_INJECTION64_PATH"], os.environ["NVTX_INJECTION64_PATH"]
    # The weights are never held in fp32, so that more processes fit the card.
    torch.set_default_dtype(torch.bfloat16)
    step = build(False)
    for _ in range(WARM_UP_STEPS):
        step()
    for _ in range(FIRST_TENSORS):
        torch.empty(1, device="cuda")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    parent.send(has_recorder())
    while True:
        parent.recv()
        # The first step finds the caches cold, and any may be interrupted.
        parent.send(min(milliseconds(step) for _ in range(STEPS_IN_A_ROW)))


class Child:
    def __init__(self, build: Callable[[bool], Step], is_on_standby: bool) -> None:
        self.pipe, its_end = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(target=take_turns, args=(build, is_on_standby, its_end)).start()
        its_end.close()
        self.step_ms: list[float] = []

    def take_turn(self) -> None:
        self.pipe.send(None)
        self.step_ms.append(self.pipe.recv())


def added_pct(bare: Child, standby: Child) -> float:
    return statistics.median(100 * (own / other - 1) for own, other in zip(standby.step_ms, bare.step_ms, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case")
    parser.add_argument("--pairs", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=40)
    args = parser.parse_args()
    # Otherwise asking whether there is a GPU would start CUDA, and no child could.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    importlib.import_module("transformers.models.llama.modeling_llama")
    build, _, _ = runpy.run_path(str(ZOO))["CASES"][args.case]
    pairs = [(Child(build, is_on_standby=False), Child(build, is_on_standby=True)) for _ in range(args.pairs)]
    try:
        if [(bare.pipe.recv(), standby.pipe.recv()) for bare, standby in pairs] != [(False, True)] * args.pairs:
            raise SystemExit("the recorder is not in just the processes that should have it")
        for pair in pairs * args.rounds:
            for child in random.sample(pair, 2):
                child.take_turn()
    finally:
        for process in multiprocessing.active_children():
            process.terminate()
    added = [added_pct(*pair) for pair in pairs]
    error = statistics.stdev(added) / len(added) ** 0.5
    bare_ms = statistics.median(step_ms for bare, _ in pairs for step_ms in bare.step_ms)
    print(f"{args.case}: bare_ms {bare_ms:.2f} added_pct {statistics.mean(added):.2f} error {error:.2f}", flush=True)


if __name__ == "__main__":
    main()
