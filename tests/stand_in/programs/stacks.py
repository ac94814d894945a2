"""Launches from every kind of Python frame. A line that launches a kernel ends in that kernel's name."""

import asyncio
import gc
import multiprocessing
import sys
import threading
import time

import gpu


def lines():
    gpu.launch("first")  # first
    for _ in range(3):
        gpu.launch("loop")  # loop
    try:
        raise ValueError
    except ValueError:
        gpu.launch("handler")  # handler
    größe_测()
    Launcher()
    # After a few calls, Python specialises these instructions.
    for _ in range(100):
        Launcher()


def größe_测():
    gpu.launch("unicode")  # unicode


class Launcher:
    def __init__(self):
        gpu.launch("constructor")  # constructor


def produce():
    while True:
        yield gpu.launch("generator")  # generator


async def serve():
    await asyncio.sleep(0)
    gpu.launch("coroutine")  # coroutine


def generators():
    producer = produce()
    next(producer)  # one consumer
    next(producer)  # another consumer
    asyncio.run(serve())


def work(number):
    for _ in range(200):
        if number % 2:
            gpu.launch("odd")  # odd
        else:
            gpu.launch("even")  # even


def threads():
    gpu.launch("main")  # main
    gpu.kept("odd"), gpu.kept("even")
    workers = [threading.Thread(target=work, args=[number]) for number in range(50)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def child():
    gpu.launch("child")  # child


def forks():
    context = multiprocessing.get_context("fork")
    before = context.Process(target=child)
    before.start()
    before.join()
    gpu.launch("parent")  # parent
    # This child has its parent's hooks, and no recorder.
    after = context.Process(target=lambda: (exec("def f(): pass"), gc.collect()))
    after.start()
    after.join()
    assert (before.exitcode, after.exitcode) == (0, 0)


def descend(depth):
    if depth:
        return descend(depth - 1)
    gpu.launch("deep")  # deep


def recursion():
    sys.setrecursionlimit(10_000)
    descend(5000)  # descend


def freed_code():
    """Each code object is freed before the next is made, so most get the same address."""
    for number in range(200):
        exec(compile("\n" * number + f"gpu.launch('k{number}')", f"made_{number}.py", "exec"))


def host():
    gpu.launch("before")  # before
    end = time.perf_counter() + 0.5
    while time.perf_counter() < end: pass  # busy  # fmt: skip  # noqa: E701
    time.sleep(0.5)  # asleep
    gc.collect()  # collect
    gc.freeze()
    gc.collect()  # frozen
    gpu.launch("after")  # after


def churn():
    """The sampler reads frames that come and go, of threads that come and go, while their code is freed."""

    def spin():
        gpu.launch("churn")  # churn
        for depth in range(300):
            source = "f = lambda n: n and [*(f(n - 1) for _ in 'a')]\nf(depth)"
            exec(compile(source, "spun.py", "exec"), {"depth": depth})

    gpu.launch("main")
    for _ in range(20):
        worker = threading.Thread(target=spin)
        worker.start()
        worker.join()
    threading.Thread(target=lambda: [gpu.launch("daemon") for _ in iter(int, 1)], daemon=True).start()


def on_a_native_thread(name):
    ctypes = __import__("ctypes")
    thread, threads = ctypes.c_ulong(), ctypes.CDLL("libpthread.so.0")
    threads.pthread_create(ctypes.byref(thread), None, gpu.cupti().stand_in_launch, gpu.kept(name))
    threads.pthread_join(thread, None)


def tuning():
    from jax._src import compiler

    on_a_native_thread("apart")
    compiler.compile_or_get_cached(lambda: on_a_native_thread("tuned"))  # tuned


globals()[sys.argv[1]]()
