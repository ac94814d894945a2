"""Finds the user's lines behind each call in the files that torch.compile writes.

Those files mostly come from a cache, so this uses only what is there on a hit too. Above each call, a comment names
nodes of Dynamo's graph, which is traced anew in every run and knows their stacks and modules. A backward graph has
nodes of its own, whose lines are in the printed graph that the cache keeps. Older versions name no nodes there, but
keep one stack for each call.
"""

from __future__ import annotations

import collections
import itertools
import re
import sys

from . import recorder
from .compiling import frame
from .imports import after_import
from .support import around_calls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

SOURCE_NODES = re.compile(r"\s*# (?:\w+ )*Source Nodes: \[(.*?)\]")
NODE_MAPPING = re.compile(r"^#   (\w+) => (.+)$", re.MULTILINE)
TRACED_FRAME = re.compile(r'File "(.+)", line (\d+), in (.+)')
PRINTED_FRAME = re.compile(r"# [\w :]*?File: (.+?):(\d+) in ([^,]+)")
PRINTED_NODE = re.compile(r"\s*(\w+)(?:: .*?)? = ")
LAUNCH = re.compile(r"\.run\(|extern_kernels\.|torch\.ops\.")
MODULE_NAME = re.compile(r"\['(.*?)'\]|\[(\d+)\]|\.(\w+)|, '(\w+)'\)")
# Backward graphs are compiled soon after their forward graphs.
KEPT_GRAPHS = 256

# The frames as (file, line, function), and the modules as (path, class), both outermost first.
Origin = collections.namedtuple("Origin", ["stack", "modules"])

# By the id of their compilation, and then by node.
traced: dict[str, dict[str, Origin]] = {}
is_in_dynamo: list[bool] = []


def compile_id() -> str:
    context = getattr(sys.modules.get("torch._guards"), "CompileContext", None)
    return str(context.current_compile_id()) if context else ""


def module_path(source: str) -> str:
    """`L['self']._modules['layers'][3].mlp` becomes `layers.3.mlp`."""
    names = ["".join(groups) for groups in MODULE_NAME.findall(source)]
    return ".".join(name for name in names[1:] if name not in ("_modules", "_orig_mod"))


def stack_of(trace: str | None) -> tuple[tuple[str, int, str], ...]:
    return tuple((file, int(line), function) for file, line, function in TRACED_FRAME.findall(trace or ""))


def origin_of(node: Any) -> Origin:
    modules = [
        (module_path(source), getattr(kind, "__name__", str(kind)))
        for source, kind in (node.meta.get("nn_module_stack") or {}).values()
    ]
    return Origin(stack_of(node.meta.get("stack_trace")), tuple(module for module in modules if module[0]))


def remember_graph(_output: Any, graph: Any, *_args: Any, **_kwargs: Any) -> Callable[[], object]:
    traced.pop(compile_id(), None)
    is_in_dynamo.append(True)
    traced[compile_id()] = {node.name: origin_of(node) for node in graph.graph.nodes if node.op.startswith("call")}
    if len(traced) > KEPT_GRAPHS:
        del traced[next(iter(traced))]
    return is_in_dynamo.pop


def shared_origin(line: tuple[str, int, str], origins: set[Origin]) -> Origin:
    stacks = {own.stack for own in origins}
    levels = zip(*(own.modules for own in origins))  # noqa: B905 (strict needs Python 3.10)
    modules = tuple(level[0] for level in itertools.takewhile(lambda level: len(set(level)) == 1, levels))
    return Origin(stacks.pop() if len(stacks) == 1 else (line,), modules)


def printed_origins(printed: str, forward: dict[str, Origin]) -> dict[str, Origin]:
    """A printed graph has only a node's innermost line. The forward nodes of that line may agree on the rest."""
    by_line = collections.defaultdict(set)
    for own in forward.values():
        if own.stack:
            by_line[own.stack[-1]].add(own)
    origins = {}
    current = None
    for text in printed.splitlines():
        comment = PRINTED_FRAME.search(text)
        node = PRINTED_NODE.match(text)
        if comment:
            line = (comment[1], int(comment[2]), comment[3])
            current = shared_origin(line, by_line[line])
        elif "# No stacktrace" in text:
            current = None
        elif node and current:
            origins[node[1]] = current
    return origins


def launches(source: str) -> Iterator[tuple[int, list[str], bool]]:
    """The line of each call, the names of its nodes, and whether it is a generated kernel."""
    names: list[str] = []
    for number, text in enumerate(source.splitlines(), 1):
        comment = SOURCE_NODES.match(text)
        if comment:
            # A comment that is not indented belongs to a kernel's definition.
            names = comment[1].split(", ") if text.startswith(" ") else []
        elif names and LAUNCH.search(text) and not text.lstrip().startswith(("#", "assert")):
            yield number, names, ".run(" in text
            names = []


def describe_call(origins: list[Origin], is_fused: bool) -> dict[str, object]:
    """Most telling is the line that gave a kernel most nodes. A library's call is its last node, after some views."""
    counts = collections.Counter(origins)
    telling = max(reversed(origins), key=counts.__getitem__) if is_fused else origins[-1]
    others = [own.stack[-1] for own in origins if is_fused and own.stack[-1] not in telling.stack]
    return {
        "fused": [frame(*line) for line in dict.fromkeys(others)],
        "stack": [frame(*line) for line in telling.stack],
        "modules": [{"path": path, "class": kind} for path, kind in telling.modules],
    }


def describe_file(path: str, linemap: list[tuple[int, str]], printed_backward: str | None) -> None:
    with open(path, encoding="utf-8") as file:
        source = file.read()
    nodes = traced.get(compile_id(), {})
    if printed_backward is not None:
        own = printed_origins(printed_backward, nodes)
        # A node that is computed again has its name in Dynamo's graph, and a kernel's definition has its name here.
        renamed = {name: names.split(", ")[-1] for name, names in NODE_MAPPING.findall(source)}
        nodes = {**own, **{name: own[new] for name, new in renamed.items() if new in own}}
    calls: dict[int, object] = {}
    for line, names, is_fused in launches(source):
        origins = [nodes[name] for name in names if name in nodes and nodes[name].stack]
        if not origins:
            traces = [trace for start, trace in linemap if start <= line]
            origins = [Origin(stack, ()) for stack in map(stack_of, traces[-1:]) if stack]
        if origins:
            calls[line] = describe_call(origins, is_fused)
    recorder.describe_generated(path, calls)


def follow_graphs(output_code: Any) -> None:
    """From PyTorch 2.6, this runs for each graph, be it compiled or found in the cache."""

    def begin(graph: Any, *_args: Any, **_kwargs: Any) -> Callable[[], None]:
        if graph.cache_key:
            path = sys.modules["torch._inductor.codecache"].get_path(graph.cache_key, "py")[2]
            is_backward = graph.fx_kwargs.get("is_backward")
            printed = getattr(graph, "inductor_post_grad_graph_str", "") if is_backward else None
            describe_file(path, graph.cache_linemap or [], printed)
        return lambda: None

    around_calls(output_code.CompiledFxGraph, "post_compile", begin)


def follow_files(codecache: Any) -> None:
    """Before that, this sees each graph's file. That of a forward graph is loaded while Dynamo compiles."""

    def begin(_key: str, path: str, linemap: Any = None, *_args: Any, **_kwargs: Any) -> Callable[[], None]:
        if linemap:
            describe_file(path, linemap, None if is_in_dynamo else "")
        return lambda: None

    if hasattr(codecache, "CompiledFxGraph") and codecache.CompiledFxGraph.__module__ == codecache.__name__:
        around_calls(codecache.PyCodeCache, "load_by_key_path", begin)


def follow() -> None:
    after_import(
        "torch._dynamo.output_graph", lambda own: around_calls(own.OutputGraph, "call_user_compiler", remember_graph)
    )
    after_import("torch._inductor.output_code", follow_graphs)
    after_import("torch._inductor.codecache", follow_files)
