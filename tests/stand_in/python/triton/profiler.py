"""Stands in for Triton's Proton."""

import json


def start(name):
    return name


def finalize(session):
    kernel = {"frame": {"name": "softmax_rows"}, "metrics": {"count": 3, "time (ns)": 6000}, "children": []}
    with open(session + ".hatchet", "w") as file:
        json.dump([{"frame": {"name": "ROOT"}, "metrics": {}, "children": [kernel]}, {}], file)
