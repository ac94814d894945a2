"""Steps that make tensors in the allocator of allocator.c. Arguments: its library, a case, and how many steps."""

import ctypes
import functools
import os
import sys
import time

import gpu

MIB = 1 << 20
library, case, steps = sys.argv[1:]
allocator = ctypes.CDLL(library)
allocator.take.restype = ctypes.c_size_t
held, reserved = ((ctypes.c_size_t * 2).in_dll(allocator, name) for name in ("held", "reserved"))
tensor = functools.partial(gpu.Tensor, allocator)


def healthy(_):
    kept[:] = [tensor(3)]  # result


def leak(_):
    kept.append(tensor(5))  # leak


def sometimes(step):
    if step % 4 == 0:
        kept.append(tensor(5))


def queue(_):
    kept[:] = [*kept[-5:], tensor(5)]


def longer(step):
    kept[:] = [tensor(10 + step)]


def small(_):
    kept.append(tensor(1 / 2048))


def second_gpu(_):
    kept[:] = [tensor(500, 1)]  # second


def recovers(step):
    if step == 3:
        try:
            tensor(5000)
        except MemoryError:
            pass


def huge(step):
    if step == 3:
        tensor(5000)  # huge


def pieces(step):
    reserved[0] = 100 * MIB * (step + 2)


def miscounted(step):
    held[0] += step


def serves(step):
    if step == 0:
        # So many that the recorder falls asleep. It then follows only the total, and the tensors that it knows.
        dropped = tensor(300)
        for _ in range(100_000):
            tensor(1 / 2048)
        time.sleep(0.3)
        del dropped
        kept.append(tensor(9))
        tensor(500)
        print("ready", flush=True)
    kept.append(tensor(1 / 16))  # served
    time.sleep(0.01)


def forks(step):
    if step == 3:
        if os.fork() == 0:
            tensor(500)
            os._exit(0)
        os.wait()


def aborts(step):
    try:
        huge(step)
    except MemoryError:
        os.abort()


early = tensor(7) if case == "late" else None
late = healthy
gpu.cupti()
ctypes.c_size_t.in_dll(allocator, "capacity").value = (200 if case == "leak" else 1000) * MIB
weights = tensor(2000 if case == "unloadable" else 40)  # weights
kept = []
try:
    for step in range(int(steps)):
        activations = [tensor(2) for _ in range(10)]  # activations
        for name in "abcdef":
            gpu.launch(name)
        globals()[case](step)
        del activations
finally:
    counts = [ctypes.c_int.in_dll(allocator, name).value for name in ("reports", "refusals")]
    print("profiler heard", *counts, file=sys.stderr)
