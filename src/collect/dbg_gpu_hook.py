"""What `dbg gpu collect` does inside a Python process. sitecustomize.py installs it.

It waits for the script to import torch, and never starts CUDA itself: the script may yet fork or set
CUDA_VISIBLE_DEVICES. Whatever goes wrong in here becomes a note for dbg, and never reaches the script.
"""

from __future__ import annotations

import atexit
import functools
import importlib
import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False  # Importing typing would slow down the start of every Python process.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, NoReturn

MODE = os.environ.get("DBG_GPU_HOOK", "")
FOLDER = os.environ.get("DBG_GPU_HOOK_FOLDER", "")
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID")

after_import: dict[str, Callable[[Any], None]] = {}


def note(code: str, message: str) -> None:
    try:
        with open(os.path.join(FOLDER, code + ".note"), "w", encoding="utf-8") as file:
            file.write(message)
    except OSError:
        pass  # The run is over, or the disk is full.


def guarded(action: Callable[[], object]) -> None:
    try:
        action()
    except Exception as error:
        note("python_hook_failed", f"The Python hook for {MODE} failed: {error!r}.")


def output_stem() -> str:
    """Where this process writes its profile. dbg reads the rank from the name."""
    rank = next((os.environ[name] for name in RANK_VARIABLES if os.environ.get(name, "").isdigit()), "none")
    return os.path.join(FOLDER, f"{rank}-{os.getpid()}")


exit_actions: list[Callable[[], object]] = []
plain_exit = os._exit


def run_exit_actions() -> None:
    while exit_actions:
        guarded(exit_actions.pop())


def at_own_exit(action: Callable[[], object]) -> None:
    """Runs also after an exception or sys.exit. A forked child runs only those that it added itself."""
    exit_actions.append(action)
    atexit.register(run_exit_actions)


def finish_recording() -> None:
    suffix = f"-{os.getpid()}.spool"
    if os.path.isdir(FOLDER) and any(name.endswith(suffix) for name in os.listdir(FOLDER)):
        importlib.import_module("ctypes").CDLL(os.environ["CUDA_INJECTION64_PATH"]).dbg_gpu_finish()


def exit_worker(status: int) -> NoReturn:
    """The workers that multiprocessing forks all leave through os._exit, which would lose their last work."""
    try:
        run_exit_actions()
        guarded(finish_recording)
    finally:
        plain_exit(status)


def become_worker() -> None:
    exit_actions.clear()
    os._exit = exit_worker


def before_call(owner: Any, name: str, action: Callable[[Any], None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        guarded(lambda: action(self))
        return original(self, *args, **kwargs)

    setattr(owner, name, wrapper)


def before_own_profiler(torch: Any, action: Callable[[bool], None]) -> None:
    """Calls `action` when the script starts a profiler, with whether that one wants CUPTI."""
    profilers = torch.autograd.profiler
    before_call(profilers.profile, "_prepare_trace", lambda _: action(True))

    def before_others(module: Any, *names: str) -> None:
        for name in filter(vars(module).__contains__, names):
            before_call(getattr(module, name), "__enter__", lambda own: action(False) if own.enabled else None)

    before_others(profilers, "emit_nvtx", "emit_itt")
    legacy = after_import["torch.autograd.profiler_legacy"] = lambda module: before_others(module, "profile")
    if "torch.autograd.profiler_legacy" in sys.modules:
        legacy(sys.modules["torch.autograd.profiler_legacy"])


def explain_empty_trace(wants_cupti: bool) -> None:
    if wants_cupti:
        note(
            "own_profiler",
            "The script ran torch.profiler itself. Only one profiler at a time gets GPU events, so the script's own "
            "trace has none; this session has them all. Run the script without dbg to get its own trace.",
        )


def watch(torch: Any) -> None:
    before_own_profiler(torch, explain_empty_trace)


def nvtx_settings(torch: Any) -> list[Any]:
    """What this torch's emit_nvtx passes to _enable_profiler. Its sync would start CUDA, and is left out."""
    profilers = torch.autograd.profiler
    settings: list[Any] = []
    originals = torch.cuda.synchronize, profilers._enable_profiler
    torch.cuda.synchronize, profilers._enable_profiler = lambda *_: None, lambda *given: settings.extend(given)
    try:
        profilers.emit_nvtx(record_shapes=MODE == "ops").__enter__()
    finally:
        torch.cuda.synchronize, profilers._enable_profiler = originals
    return settings


def around_new_threads(start: Callable[[], object], stop: Callable[[], object]) -> None:
    thread = importlib.import_module("threading").Thread
    original = thread._bootstrap_inner

    def wrapper(self: Any) -> None:
        guarded(start)
        try:
            original(self)
        finally:
            guarded(stop)

    thread._bootstrap_inner = wrapper


def pause_while_compiling(callbacks: Any) -> None:
    """torch.compile traces with fake tensors. Those calls are no work, and their symbolic shapes cannot be recorded."""
    handler, switch = callbacks.CompilationCallbackHandler, sys.modules["torch"]._C._autograd._enable_record_function
    original, thread = getattr(handler, "install_callbacks", None), importlib.import_module("threading").local()
    if original is None:
        return

    def paused(*args: Any, **kwargs: Any) -> Iterator[None]:
        depth = getattr(thread, "depth", 0)
        thread.depth = depth + 1
        switch(False)
        try:
            with original(*args, **kwargs):
                yield
        finally:
            thread.depth = depth
            switch(depth == 0)

    handler.install_callbacks = importlib.import_module("contextlib").contextmanager(paused)


def emit_operators(torch: Any) -> None:
    """One NVTX range per operator, with its input shapes. torch keeps this setting per thread."""
    if not torch.backends.cuda.is_built():
        return
    profilers, settings = torch.autograd.profiler, nvtx_settings(torch)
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
    after_import["torch._dynamo.callback"] = pause_while_compiling
    before_own_profiler(torch, give_way)


def run_torch_profiler(torch: Any) -> None:
    running: list[Any] = []
    thread = importlib.import_module("threading").local()

    def finish() -> None:
        """Only the thread that started the profiler can stop it."""
        if running and not getattr(thread, "has_started_it", False):
            note("python_hook_failed", "The thread that started CUDA never ended. Start CUDA on the main thread.")
        elif running:
            profiler = running.pop()
            profiler.stop()
            profiler.export_chrome_trace(output_stem() + ".json")

    def give_way(_wants_cupti: bool) -> None:
        if running:
            finish()
            note("operators_cut_short", "This layer ends where the script started its own profiler.")

    def start() -> None:
        profiler = torch.profiler.profile(record_shapes=True, with_stack=True, profile_memory=True)
        warnings = importlib.import_module("warnings")
        warnings.filterwarnings("ignore", ".*Profiler clears events at the end of each cycle")  # There is only one.
        profiler.start()
        running.append(profiler)
        thread.has_started_it = True
        at_own_exit(finish)

    def finish_with_thread() -> None:
        if getattr(thread, "has_started_it", False):
            finish()

    around_new_threads(lambda: None, finish_with_thread)
    before_own_profiler(torch, give_way)
    torch.cuda._lazy_call(lambda: guarded(start))


def run_proton(torch: Any) -> None:
    def start() -> None:
        proton = importlib.import_module("triton.profiler")
        session = proton.start(output_stem())
        at_own_exit(lambda: proton.finalize(session))

    torch.cuda._lazy_call(lambda: guarded(start))


HOOKS: dict[str, Callable[[Any], None]] = {
    "watch": watch,
    "ops": emit_operators,
    "ops without shapes": emit_operators,
    "torch": run_torch_profiler,
    "proton": run_proton,
}


class ImportWatcher:
    """Finds a module as the other finders would, and has its action run once it is imported."""

    def __init__(self) -> None:
        self.searching: set[str] = set()

    def find_spec(self, name: str, _path: Any = None, _target: Any = None) -> Any:
        if name not in after_import or name in self.searching:
            return None
        self.searching.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching.discard(name)
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_hook(module: Any) -> None:
                execute(module)
                guarded(lambda: after_import[name](module))

            loader.exec_module = execute_and_hook
        return spec


def install() -> None:
    if MODE in HOOKS:
        after_import["torch"] = HOOKS[MODE]
        watcher: Any = ImportWatcher()
        sys.meta_path.insert(0, watcher)
        os.register_at_fork(after_in_child=become_worker)
