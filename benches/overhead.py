"""Measures what recording costs: bare, `dbg gpu collect`, nsys and torch.profiler in alternation on one card.

Usage: python3 benches/overhead.py DBG [--rounds N] [--only storm|memory|train|gate|paired|standby]
It needs a GPU, nvcc, PyTorch, transformers, and an nsys that `dbg gpu check` finds.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
WORKLOADS = BENCHES.parent / "workloads"
STORM_LAUNCHES = 1_000_000
Command = list[str]
Figures = dict[str, float]


def run(*commands: Command) -> tuple[str, float]:
    """What the commands print, and the seconds that they take together."""
    begin = time.perf_counter()
    outputs = [subprocess.run(command, check=True, capture_output=True, text=True).stdout for command in commands]
    return "".join(outputs), time.perf_counter() - begin


def printed(output: str, label: str) -> float:
    found = re.search(rf"{label} ([\d.]+)", output)
    if found is None:
        sys.exit(f"{label} is not in: {output}")
    return float(found.group(1))


def compare(title: str, rounds: int, ways: dict[str, Callable[[], Figures]]) -> None:
    samples: dict[str, list[Figures]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            samples[name].append(way())
            print(f"{time.strftime('%X')} {name}: {samples[name][-1]}", file=sys.stderr, flush=True)
    print(f"\n{title}: median [least, most] of {rounds} rounds")
    for figure in samples["bare"][0]:
        bare = statistics.median(sample[figure] for sample in samples["bare"])
        for name, own in samples.items():
            values = [sample[figure] for sample in own]
            middle = statistics.median(values)
            spread = f"[{min(values):.4g}, {max(values):.4g}]"
            print(f"  {figure:<22}{name:<16}{middle:>9.4g}  {spread:<20}{100 * (middle / bare - 1):+.1f}%", flush=True)


class Bench:
    def __init__(self, dbg: Path, rounds: int) -> None:
        self.rounds = rounds
        check = json.loads(run([str(dbg), "gpu", "check", "--json"])[0])
        found = {part["name"]: part for part in check["components"]}
        if found["nsys"]["path"] is None:
            sys.exit("nsys is not installed")
        print(", ".join(f"{name} {found[name]['version']}" for name in ("gpus", "driver", "nsys", "torch")))
        self.nsys: str = found["nsys"]["path"]
        self.wrappers: dict[str, Command] = {
            "bare": [],
            "dbg": [str(dbg), "gpu", "collect", "--"],
            "nsys": [self.nsys, "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "-f", "true", "-o", "r"],
        }

    def each_way(self, measure: Callable[[str], Figures]) -> dict[str, Callable[[], Figures]]:
        def way(name: str) -> Callable[[], Figures]:
            return lambda: measure(name)

        return {name: way(name) for name in self.wrappers}

    def compiled(self, name: str) -> str:
        run(["nvcc", "-O2", "-arch=native", str(WORKLOADS / f"{name}.cu"), "-o", name])
        return f"./{name}"

    def storm(self) -> None:
        program = [self.compiled("storm"), str(STORM_LAUNCHES)]
        stats = [self.nsys, "stats", "--force-export=true", "-r", "cuda_gpu_kern_sum", "r.nsys-rep"]

        def measure(name: str) -> Figures:
            output, seconds = run(self.wrappers[name] + program, *([stats] if name == "nsys" else []))
            if name == "dbg" and f"{STORM_LAUNCHES + 1000:,} launches" not in output:
                sys.exit(f"records were lost: {output}")
            return {"host ns per launch": printed(output, "ns_per_launch"), "seconds to a summary": seconds}

        compare(f"storm {STORM_LAUNCHES}", self.rounds, self.each_way(measure))

    def memory(self) -> None:
        program = self.compiled("storm")

        def measure(name: str) -> Figures:
            outputs = {count: run([*self.wrappers[name], program, str(count)])[0] for count in (200_000, 2_000_000)}
            return {f"MiB at {count:,}": printed(output, "peak_kib") / 1024 for count, output in outputs.items()}

        ways = self.each_way(measure)
        del ways["nsys"]
        compare("storm's own peak memory", 1, ways)

    def train(self) -> None:
        arguments = ["--width", "256", "--batch", "2", "--steps", "100"]
        program = [sys.executable, str(WORKLOADS / "train.py"), *arguments]

        def step(command: Command) -> Figures:
            return {"ms per step": printed(run(command)[0], "step_ms")}

        ways = self.each_way(lambda name: step(self.wrappers[name] + program))
        ways["torch.profiler"] = lambda: step([*program, "--trace", "/dev/null", "--stacks", "--no-export"])
        compare("train.py " + " ".join(arguments), self.rounds, ways)

    def paired(self) -> None:
        for case in ("decode", "optimizer"):
            for flags in ([], ["--light"]):
                collect = [*self.wrappers["dbg"][:-1], "--profiler-api", "wait", *flags, "--"]
                output, _ = run([*collect, sys.executable, str(BENCHES / "paired.py"), case])
                print(output.splitlines()[0], *flags, flush=True)

    def standby(self) -> None:
        collect = [*self.wrappers["dbg"][:-1], "--standby", "--"]
        output, _ = run([*collect, sys.executable, str(BENCHES / "standby.py"), "decode"])
        print("on standby,", output.splitlines()[0], flush=True)

    def gate(self) -> None:
        program = [self.compiled("gate")]
        ways = self.each_way(lambda name: {"us per step": printed(run(self.wrappers[name] + program)[0], "step_us")})
        compare("gate", self.rounds, ways)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dbg", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["storm", "memory", "train", "gate", "paired", "standby"])
    args = parser.parse_args()
    dbg = args.dbg.resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["DBG_GPU_DIR"] = folder
        bench = Bench(dbg, args.rounds)
        sections = {
            "gate": bench.gate,
            "storm": bench.storm,
            "memory": bench.memory,
            "train": bench.train,
            "paired": bench.paired,
            "standby": bench.standby,
        }
        for name, measure in sections.items():
            if args.only in (None, name):
                measure()


if __name__ == "__main__":
    main()
