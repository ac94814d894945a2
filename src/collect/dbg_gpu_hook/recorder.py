"""Calls into the recorder, which is the same library that the CUDA driver loads."""

from __future__ import annotations

import functools
import importlib
import os
import time

from .support import FOLDER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

DETAIL = os.environ.get("DBG_GPU_RECORDER_DETAIL", "")
IS_RECORDING = DETAIL != ""
WANTS_SITES = DETAIL in ("names", "shapes")
# As in the recorder's format.rs.
COMPILATION = 1
GRAPH_BREAK = 2
RECOMPILATION = 3


@functools.lru_cache(maxsize=None)  # noqa: UP033 (functools.cache needs Python 3.9)
def library() -> Any:
    ctypes = importlib.import_module("ctypes")
    recorder = ctypes.CDLL(os.path.join(os.path.dirname(FOLDER), "libdbg_gpu_recorder.so"))
    recorder.dbg_gpu_begin_probe.restype = ctypes.c_bool
    recorder.dbg_gpu_pause.argtypes = [ctypes.c_uint64, ctypes.c_uint64, ctypes.c_char_p]
    return recorder


def as_json(value: object) -> bytes:
    text: str = importlib.import_module("json").dumps(value, ensure_ascii=False)
    return text.encode(errors="replace")


def finish() -> None:
    suffix = f"-{os.getpid()}.spool"
    if os.path.isdir(FOLDER) and any(name.endswith(suffix) for name in os.listdir(FOLDER)):
        library().dbg_gpu_finish()


def pause(kind: int, start: int | None, reason: str, stack: list[dict[str, object]]) -> None:
    """This thread has been held up since `start`, a time of `perf_counter_ns`, or for no time."""
    note = library().dbg_gpu_pause
    text = as_json({"text": reason, "stack": stack})
    note(kind, 0 if start is None else time.perf_counter_ns() - start, text)


def describe_generated(file: str, origins: dict[int, object]) -> None:
    library().dbg_gpu_generated(as_json({"file": file, "origins": origins}))


def probe(torch: Any) -> None:
    """Shows the recorder calls whose arguments it knows, from which it learns this PyTorch's layout.

    They are views of a small tensor on the CPU. They compute nothing, and start neither CUDA nor autograd's threads.
    """
    if not os.path.isdir(FOLDER):
        return  # The run is over.
    try:
        if library().dbg_gpu_begin_probe():
            tensor = torch.empty(3, 5, 7, dtype=torch.float32, device="cpu", requires_grad=True)
            tensor.permute(2, 0, 1)
            permuted = tensor.permute(2, 0, 1)
            tensor.expand(3, 5, 7, implicit=True)
            permuted.grad_fn(permuted.detach())
    finally:
        library().dbg_gpu_end_probe()
