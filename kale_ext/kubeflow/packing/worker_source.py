"""The worker's source as pods get it: unchanged, minified, or minified and compressed."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from kale_ext.kubeflow.packing import not_in_pods, text_coder, text_model
from kale_ext.kubeflow.packing.dead_code import reachable_code
from kale_ext.kubeflow.packing.printing import text_of
from kale_ext.kubeflow.packing.short_names import shorten_names
from kale_ext.util.atomic_write import write_atomically

PACKAGE_FOLDER = Path(__file__).parents[2]
WORKER_PACKAGES = ("libraries", "masking", "model", "store", "util", "worker")
"""The packages below `kale_ext` from which a worker imports."""
ENTRY_POINTS = (
    "kale_ext.worker.main.main",
    "kale_ext.worker.pod.main.run_job",
    "kale_ext.worker.pod.main.finish",
)


def unchanged_files() -> dict[str, str]:
    """By file name, the source of each module in `WORKER_PACKAGES`."""
    return {_file_of(name): text for name, text in _worker_sources().items()}


@cache
def minified_text(is_cached: bool) -> str:
    """The name and the minified source of each file of the worker, with a NUL between each two.

    `is_cached` says whether Kubeflow may cache any task of the pipeline.
    """
    everything, is_left_out = _sources(), not_in_pods.LEFT_OUT.fullmatch
    sources = {name: text for name, text in _worker_sources().items() if not is_left_out(name)}
    attributes = set(re.findall(r"\.(\w+)", "".join(everything.values())))
    methods = attributes.intersection(re.findall(r" def (\w+)", "".join(sources.values())))
    bodies = not_in_pods.BODIES if is_cached else not_in_pods.BODIES_IF_UNCACHED
    inputs = [sources, sorted(methods)]
    return _cached_on_disk(
        f"source{is_cached:d}", inputs, lambda: _minified(sources, methods, bodies).encode()
    ).decode()


def minified_files(is_cached: bool) -> dict[str, str]:
    """By file name, the minified source of each module that a pod can import."""
    words = minified_text(is_cached).split("\0")
    return dict(zip(words[::2], words[1::2], strict=True))


@cache
def compressed_worker(is_cached: bool) -> bytes:
    """`minified_text`, as `text_coder` compresses it."""
    text = minified_text(is_cached)
    return _cached_on_disk(f"compressed{is_cached:d}", text, lambda: text_coder.encode(text))


@cache
def decoder() -> str:
    """The source of a module whose `decode` makes `minified_text` of `compressed_worker`."""
    name = text_model.__name__
    modules = reachable_code({name: _sources()[name]}.get, [f"{name}.decode"], (), {})
    shorten_names(modules, [f"{name}.decode"])
    return text_of(modules[name])


def _minified(sources: dict[str, str], methods: set[str], bodies: dict[str, str]) -> str:
    sources = {name: not_in_pods.source_for_pods(text) for name, text in sources.items()}
    modules = reachable_code(sources.get, ENTRY_POINTS, methods, bodies)
    shorten_names(modules, ENTRY_POINTS)
    return "\0".join(word for name, tree in modules.items() for word in (_file_of(name), text_of(tree)))


def _file_of(module: str) -> str:
    is_package = PACKAGE_FOLDER.parent.joinpath(*module.split(".")).is_dir()
    return module.replace(".", "/") + ("/__init__.py" if is_package else ".py")


def _worker_sources() -> dict[str, str]:
    return {
        name: text
        for name, text in _sources().items()
        if name == "kale_ext" or name.split(".")[1] in WORKER_PACKAGES
    }


@cache
def _sources() -> dict[str, str]:
    """By dotted name, the source of each of kale-ext's modules."""
    sources = {}
    for path in sorted(PACKAGE_FOLDER.rglob("*.py")):
        parts = ("kale_ext", *path.relative_to(PACKAGE_FOLDER).with_suffix("").parts)
        sources[".".join(parts).removesuffix(".__init__")] = path.read_text(encoding="utf-8")
    return sources


def _cached_on_disk(kind: str, inputs: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which takes seconds. It is cached beside the bytecode until its inputs change."""
    method = [text for name, text in _sources().items() if name.startswith(__name__.rpartition(".")[0])]
    key = hashlib.sha256(json.dumps([sys.version, method, inputs]).encode()).digest()
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folders = [Path(__file__).with_name("__pycache__"), Path(home, "kale-ext")]
    paths = [folder / f"worker.{kind}" for folder in folders if folder.is_absolute()]
    for path in paths:
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:32] == hashlib.sha256(key + stored[32:]).digest():
                return stored[32:]
    made = make()
    for path in paths:
        with suppress(OSError):
            write_atomically(path, hashlib.sha256(key + made).digest() + made)
            break
    return made
