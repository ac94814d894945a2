"""Holds `dbg gpu bench` against nsys and triton.testing.do_bench, and `dbg gpu probe` against PyTorch.

Usage: python benches/timing_error.py DBG NSYS

It needs a GPU, nvcc, PyTorch, Triton and CuPy. It prints Markdown tables, and exits with 1 if a time is
further from nsys than 2% or 0.2 us, or if a probe misses its target.
"""

import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().with_suffix(".cu")
# Elements, and multiply-adds for each.
CASES = [(1 << 14, 100), (1 << 18, 0), (1 << 20, 0), (1 << 22, 0), (1 << 25, 0), (1 << 20, 20000)]
LAUNCHES = 200


def run(*command: object) -> str:
    """Returns what a command prints."""
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def by_nsys(nsys: str, folder: Path) -> list[float]:
    """Returns the median in microseconds of each case hot and then cold, in a program of its own."""
    run("nvcc", "-O2", "-arch=native", SOURCE, "-o", folder / "host")
    flags = ["-t", "cuda", "-s", "none", "--cpuctxsw=none", "--export=sqlite", "-o", folder / "report"]
    run(nsys, "profile", *flags, folder / "host", LAUNCHES, *(number for case in CASES for number in case))
    rows = sqlite3.connect(folder / "report.sqlite").execute(
        "SELECT end - start FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = shortName"
        " WHERE value = 'work' ORDER BY start"
    )
    times = [row[0] / 1e3 for row in rows]
    assert len(times) == 2 * LAUNCHES * len(CASES)
    return [statistics.median(times[at : at + LAUNCHES]) for at in range(0, len(times), LAUNCHES)]


def by_bench(dbg: str, *flags: str) -> list[float]:
    """Returns each case's median in microseconds. The cases are one sweep, packed into one variable."""
    packed = [str(n << 16 | steps) for n, steps in CASES]
    variables = [f"--set={text}" for text in ["CASE=" + ",".join(packed), "N=CASE>>16", "STEPS=CASE%65536"]]
    arguments = [f"--arg={text}" for text in ["in f32 x[N]", "out f32 y[N]", "i32 n=N", "i32 steps=STEPS"]]
    shape = ["--grid=cdiv(N,256)", "--block=256"]
    report = json.loads(run(dbg, "gpu", "bench", SOURCE, "--json", *variables, *arguments, *shape, *flags))
    medians = {row["variables"]["CASE"]: row["median_ns"] / 1e3 for row in report["variants"]}
    return [medians[case] for case in packed]


def do_bench(work: Any) -> float:
    """Returns the median in microseconds. Triton flushes L2 by writing, and times with events."""
    return 1e3 * float(import_module("triton.testing").do_bench(work, return_mode="median"))


def by_triton() -> list[float]:
    """Returns each case's median in microseconds."""
    torch, cupy = import_module("torch"), import_module("cupy")
    kernel = cupy.RawKernel(SOURCE.read_text(), "work")
    medians = []
    for n, steps in CASES:
        x, y = (2 * torch.rand(n, device="cuda") - 1 for _ in range(2))
        arguments = (cupy.asarray(x), cupy.asarray(y), cupy.int32(n), cupy.int32(steps))
        medians.append(do_bench(partial(kernel, ((n + 255) // 256,), (256,), arguments)))
    return medians


def compare_times(dbg: str, nsys: str, folder: Path) -> bool:
    """Prints the table of times, and returns whether bench agrees with nsys throughout."""
    recorded, triton, agrees = by_nsys(nsys, folder), by_triton(), True
    print("| L2 | elements | multiply-adds | nsys | bench | bench --timer events | do_bench |\n" + "|---" * 7 + "|")
    for cache, truths, flags in [("cold", recorded[1::2], []), ("hot", recorded[::2], ["--hot"])]:
        columns = [by_bench(dbg, "--timer=cupti", *flags), by_bench(dbg, "--timer=events", *flags)]
        for at, ((n, steps), truth) in enumerate(zip(CASES, truths, strict=True)):
            times = [column[at] for column in columns] + ([triton[at]] if cache == "cold" else [])
            cells = " | ".join(f"{time:.2f} ({100 * (time / truth - 1):+.1f}%)" for time in times)
            print(f"| {cache} | {n:,} | {steps:,} | {truth:.2f} | {cells} |" + (" |" if cache == "hot" else ""))
            agrees &= abs(times[0] - truth) <= max(0.02 * truth, 0.2)
    return agrees


def compare_probe(dbg: str) -> bool:
    """Prints the probe beside its two yardsticks, and returns whether it meets both."""
    probe, torch = json.loads(run(dbg, "gpu", "probe", "--json")), import_module("torch")
    source = torch.rand(1 << 29, device="cuda")
    copy_gb_s = 2 * source.nbytes / do_bench(partial(torch.empty_like(source).copy_, source)) / 1e3
    copy = probe["memory_copy_gb_s"] / copy_gb_s
    fp32 = probe["measured"]["fp32_tflop_s"] / probe["rated"]["fp32_tflop_s"]
    print(f"\n{probe['gpu']}, probed in {probe['elapsed_ns'] / 1e9:.1f} s")
    print(f"Copy: {probe['memory_copy_gb_s']:.0f} GB/s, {copy:.1%} of PyTorch's {copy_gb_s:.0f}")
    print(f"FP32: {probe['measured']['fp32_tflop_s']:.1f} TFLOP/s, {fp32:.1%} of SMs x lanes x 2 x clock")
    return bool(copy >= 0.97 and fp32 >= 0.90)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DBG_GPU_DIR"] = scratch
        results = [compare_times(sys.argv[1], sys.argv[2], Path(scratch)), compare_probe(sys.argv[1])]
    sys.exit(0 if all(results) else 1)
