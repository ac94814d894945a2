"""Captures a graph, and goes on launching before it uses that."""

import gpu

gpu.launch("before")
gpu.cupti().stand_in_capture(1)
for _ in range(5):
    gpu.launch("captured")
gpu.cupti().stand_in_capture(0)
gpu.launch("between")
gpu.cupti().stand_in_replay()
