"""Stands in for the parts of PyTorch that the hook touches. What is done to it goes to standard output."""

import os
import shutil
from types import SimpleNamespace

waiting = []


def start_cuda():
    print("cuda started")
    for action in waiting:
        action()


class emit_nvtx:
    def __init__(self, enabled=True, record_shapes=False):
        self.enabled, self.record_shapes = enabled, record_shapes

    def __enter__(self):
        cuda.synchronize()
        profiler._enable_profiler(f"shapes {self.record_shapes}")


class profile:
    def __init__(self, **options):
        self.options = options

    def _prepare_trace(self):
        print(f"profiler on, stacks {self.options.get('with_stack')}")

    def start(self):
        self._prepare_trace()

    def stop(self):
        print("profiler off")

    def export_chrome_trace(self, path):
        shutil.copy(os.environ["STAND_IN_TRACE"], path)


cuda = SimpleNamespace(synchronize=start_cuda, _lazy_call=waiting.append)
backends = SimpleNamespace(cuda=SimpleNamespace(is_built=lambda: True))
profiler = SimpleNamespace(
    profile=profile,
    emit_nvtx=emit_nvtx,
    _enable_profiler=lambda settings: print(f"operators on, {settings}"),
    _disable_profiler=lambda: print("operators off"),
)
autograd = SimpleNamespace(profiler=profiler)
