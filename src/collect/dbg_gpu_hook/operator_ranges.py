"""`--ops`: an NVTX range for each of PyTorch's operators."""

from __future__ import annotations

import importlib
import sys

from .exits import at_own_exit
from .imports import after_import
from .own_profiler import before_own_profiler, explain_empty_trace, keep_off_cupti
from .support import MODE, around_calls, around_new_threads, note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def nvtx_settings(torch: Any) -> list[Any]:
    """What this torch's emit_nvtx passes to _enable_profiler. Its sync would start CUDA, and is left out."""
    profilers = torch.autograd.profiler
    settings: list[Any] = []
    synchronize = torch.cuda.synchronize
    enable = profilers._enable_profiler
    torch.cuda.synchronize = lambda *_: None
    profilers._enable_profiler = lambda *given: settings.extend(given)
    try:
        profilers.emit_nvtx(record_shapes=MODE == "ops").__enter__()
    finally:
        torch.cuda.synchronize = synchronize
        profilers._enable_profiler = enable
    return settings


def pause_while_compiling() -> None:
    """torch.compile traces with fake tensors. Those calls are no work, and their symbolic shapes cannot be recorded."""
    thread = importlib.import_module("threading").local()

    def begin(*_args: Any, **_kwargs: Any) -> Callable[[], None]:
        switch = sys.modules["torch"]._C._autograd._enable_record_function
        depth = getattr(thread, "depth", 0)
        thread.depth = depth + 1
        switch(False)

        def end() -> None:
            thread.depth = depth
            switch(depth == 0)

        return end

    after_import("torch._dynamo.convert_frame", lambda module: around_calls(module, "_compile", begin))
    after_import("torch._inductor.compile_fx", lambda module: around_calls(module, "_compile_fx_inner", begin))


def emit_operators(torch: Any) -> None:
    """One NVTX range per operator, with its input shapes. torch keeps this setting per thread."""
    keep_off_cupti(torch)
    if not torch.backends.cuda.is_built():
        return
    profilers = torch.autograd.profiler
    settings = nvtx_settings(torch)
    thread = importlib.import_module("threading").local()

    own_profilers: list[bool] = []

    def start() -> None:
        profilers._enable_profiler(*settings)
        thread.is_emitting = True

    def stop() -> bool:
        was_emitting: bool = vars(thread).pop("is_emitting", False)
        if was_emitting:
            profilers._disable_profiler()
        return was_emitting

    def unless_given_way(action: Callable[[], object]) -> Callable[[], object]:
        """The script's profiler may cover all threads, and stopping ours on any of them would then stop it."""
        return lambda: None if own_profilers else action()

    def give_way(wants_cupti: bool) -> None:
        own_profilers[:] = [True]
        explain_empty_trace(wants_cupti)
        if stop():
            note("operators_cut_short", "Operator names end where the script started its own profiler.")

    start()
    at_own_exit(stop)  # Or torch warns of a leaked callback.
    around_new_threads(unless_given_way(start), unless_given_way(stop))
    pause_while_compiling()
    before_own_profiler(torch, give_way)
