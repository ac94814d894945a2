"""Judges a session against ceilings and a baseline, and says which lines broke them."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from . import binary
from .binary import Answer
from .session import SUMMARY_SUFFIX, Session

SHOWN_LINES = 5
NO_LINE = "(no line)"
# As in gate.toml. The first of each are the ones that a failure is written in.
BINARY_SIZES = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
SIZES = {**BINARY_SIZES, "KB": 10**3, "MB": 10**6, "GB": 10**9}
TIMES = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
# With any of these, a total is too low, and a pass would mean nothing.
LOSSES = {"dropped_records", "invalid_timestamps", "missing_records", "unfinished_work", "process_missing"}
# Without its tensors, all that PyTorch had reserved before the first recording would go uncounted.
MEMORY_LOSSES = {*LOSSES, "no_tensors"}


@dataclass
class Use:
    total: int
    by_line: Counter[str]


def use(total: int, rows: Iterable[Answer], field: str) -> Use:
    by_line: Counter[str] = Counter()
    for row in rows:
        by_line[row["source_line"] or NO_LINE] += row[field]
    return Use(total, +by_line)


def syncs(session: Session) -> Use:
    answer = session.syncs()
    return use(answer["count"], answer["syncs"], "count")


def launches(session: Session) -> Use:
    rows = session.sql("SELECT source_line, count(*) AS count FROM launches GROUP BY 1")["rows"]
    return use(session.stats()["launches"], rows, "count")


def pageable_copies(session: Session) -> Use:
    rows = [row for row in session.transfers()["transfers"] if row["pageable"]]
    return use(sum(row["count"] for row in rows), rows, "count")


def peak_memory(session: Session) -> Use:
    """The tensors' peak where it is known: what PyTorch reserves depends on the tests that ran before."""
    answer = session.memory()
    if answer["tensor_peak_bytes"] is not None:
        return use(answer["tensor_peak_bytes"], answer["holders"], "bytes")
    return use(answer["peak_bytes"], answer["live_at_peak"], "bytes")


def gpu_time(session: Session) -> Use:
    answer = session.lines()
    return use(answer["gpu_ns"], answer["lines"], "gpu_ns")


@dataclass
class Measure:
    of: Callable[[Session], Use]
    # A count has none.
    units: Mapping[str, int] | None = None

    def read(self, name: str, value: object) -> float:
        if self.units is None:
            if type(value) is not int or value < 0:
                raise ValueError(f"{name}={value!r}: write a whole number, 0 or more")
            return value
        parts = re.fullmatch(r"(\d+(?:\.\d+)?) *(\w+)", value) if isinstance(value, str) else None
        if parts is None or parts[2] not in self.units:
            raise ValueError(f"{name}={value!r}: write a number and one of {', '.join(self.units)}, in quotes")
        return float(parts[1]) * self.units[parts[2]]

    def show(self, amount: int) -> str:
        if self.units is None:
            return f"{amount:,}"
        units = BINARY_SIZES if self.units is SIZES else self.units
        unit = [name for name, size in units.items() if size <= max(amount, 1)][-1]
        return f"{amount / units[unit]:.4g} {unit}"


MEASURES = {
    "syncs": Measure(syncs),
    "launches": Measure(launches),
    "pageable_copies": Measure(pageable_copies),
    "peak_memory": Measure(peak_memory, SIZES),
    "gpu_time": Measure(gpu_time, TIMES),
}


def places(session: Session, measure: Measure, used: Use) -> list[str]:
    frames = session.sql("SELECT name, detail FROM label WHERE kind = 'frame'")["rows"]
    texts = {frame["name"]: frame["detail"] for frame in frames}
    shown = []
    for line, amount in used.by_line.most_common(SHOWN_LINES):
        # `file:line` is what terminals and editors follow.
        place = re.sub(r"\((\d+)\): .*", r":\1", line)
        shown.append(f"  {measure.show(amount):>10}  {place}  {texts.get(line) or ''}".rstrip())
    if len(used.by_line) > SHOWN_LINES:
        shown.append(f"  {'':>10}  and {len(used.by_line) - SHOWN_LINES} more")
    return shown


class Budget:
    """Ceilings on a whole recording. A `baseline` is a summary file, relative to `folder`."""

    def __init__(self, limits: Mapping[str, object], folder: Path) -> None:
        known = [*MEASURES, "baseline"]
        if not limits or not set(limits) <= set(known):
            unknown = "".join(f"{name} is no budget; " for name in limits if name not in known)
            raise ValueError(f"{unknown}give one or more of {', '.join(known)}")
        self.written = limits
        self.ceilings = {name: MEASURES[name].read(name, limits[name]) for name in MEASURES if name in limits}
        self.baseline = None
        if "baseline" in limits:
            path = limits["baseline"]
            if not isinstance(path, (str, os.PathLike)) or not os.fspath(path).endswith(SUMMARY_SUFFIX):
                raise ValueError(f"baseline={path!r}: write a path that ends in {SUMMARY_SUFFIX}")
            self.baseline = folder / path

    def save_baseline(self, session: Session) -> None:
        if self.baseline is not None:
            with tempfile.TemporaryDirectory() as store:
                saved = binary.answer("save", ["baseline"], {"session": session.path, "summary": True}, store)
                self.baseline.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(saved["path"], self.baseline)

    def against_baseline(self, session: Session) -> list[str]:
        if self.baseline is None:
            return []
        if not self.baseline.exists():
            return [f"There is no baseline {self.baseline}. Write it with --save-gpu-baselines, and commit it."]
        diff = session.diff(self.baseline)
        if diff["verdict"] not in ("unchanged", "improved"):
            return [binary.text("diff", [self.baseline, session.path], {}).rstrip()]
        # The gate allows for a longer run. A test's length is up to its code, so more repeats are more layers.
        if any(warning["code"] == "inferred_steps" for warning in diff["warnings"]):
            before = diff["base"]["steps"]["count"]
            after = diff["new"]["steps"]["count"]
            if after > before:
                sentence = f"The launches repeat {after} times, and {before} times in the baseline."
                return [sentence, *places(session, MEASURES["launches"], launches(session))]
        return []

    def breaches(self, session: Session) -> list[str]:
        """The lines of a failure's message, or none."""
        losses = MEMORY_LOSSES if "peak_memory" in self.ceilings else LOSSES
        lost = [warning["message"] for warning in session.stats()["warnings"] if warning["code"] in losses]
        if lost:
            return ["The recording is not whole, so its budget cannot be judged.", *lost]
        lines = []
        for name, ceiling in self.ceilings.items():
            measure = MEASURES[name]
            used = measure.of(session)
            if used.total > ceiling:
                lines.append(f"{name}: {measure.show(used.total)}, over the budget of {self.written[name]}")
                lines += places(session, measure, used)
        return lines + self.against_baseline(session)
