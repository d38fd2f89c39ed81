"""Writes the *publishers*: tasks that put the worker, files or a step's code into an artifact.

In a stand-alone package the data stands in the publishers' own source, as base85 without the characters that
Kubeflow would expand or Go would escape. What is too much for one publisher is cut into parts, each with a
publisher of its own.
"""

import base64
import bz2
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from kale_ext.kubeflow.compiler.literals import source_of
from kale_ext.kubeflow.packing.worker_source import (
    PACKAGE_FOLDER,
    WORKER_PACKAGES,
    compressed_worker,
    decoder,
)

MAX_CHARACTERS = 25_000
"""The most text in one publisher. One of Argo's nodes has the text twice, and gzip leaves the second copy out
only if the first began within 32 kB."""
MAX_CHARACTERS_LOCALLY = 57_000
"""The same for the kfp-local engine, where every task takes time and nothing is compressed."""
_CHARACTERS_PER_INPUT = 700
"""What an input artifact adds between those two copies."""

_DATA = """\
    import base64, pathlib

    data = base64.b85decode("{text}".translate(str.maketrans(",./:[", "$&<>{{")))
"""

_BYTES = """\
    published = pathlib.Path(published.path)
    published.parent.mkdir(parents=True, exist_ok=True)
    published.write_bytes(data)
"""

_DECODE = """\
    import bz2

    unpacker, module = bz2.BZ2Decompressor(), {}
    exec(unpacker.decompress(data), module)  # The decoder stands first.
    data = bz2.compress(module["decode"](unpacker.unused_data).encode())
"""

_FOLDER = """\
    import bz2, json

    files = json.loads(bz2.decompress(data))
{more}\
    for name, text in files.items():
        path = pathlib.Path(published.path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
"""

_WITH_CODE = """\
    words = bz2.decompress(pathlib.Path(code.path).read_bytes()).decode().split("\\0")
    files.update(zip(words[::2], words[1::2]))
"""

_WITH_INSTALLED_CODE = """\
    import shutil

    installed = pathlib.Path({folder})
    files["kale_ext/__init__.py"] = (installed / "__init__.py").read_text(encoding="utf-8")
    for name in {packages}:
        shutil.copytree(installed / name, pathlib.Path(published.path, "kale_ext", name))
"""

_WITH_SHARED = """\
    # The parameters and the shared cells' imports and definitions, which any step may repeat
    files[{name!r}] = json.dumps({shared})
"""

_CHECK_INPUTS = """\
    import os
    for it in [{inputs}]:
        if not os.path.exists(it.path):
            raise SystemExit(it.uri + " {lost}")
"""

_FROM_VOLUME = """\
    import hashlib, pathlib, shutil, sys

    path = pathlib.Path({path})
    if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != path.stem:
        sys.exit(f"{{path}} {gone}")
    pathlib.Path(published.path).parent.mkdir(parents=True, exist_ok=True)
    shutil.{copy}(path, published.path)
"""

GONE = "is gone from the store, or was changed. Remove what is left of it, and submit the notebook again."
LOST = "is missing or incomplete. Submit with --no-cache, or change pipeline_name to start a new cache."
"""What is said of a cached publisher's artifact. Kubeflow downloads whatever is left of it, and goes on."""
SHARED_FILE = "shared-0000.json"


@dataclass(frozen=True, slots=True)
class Publisher:
    """The body of a publisher's function, and by argument the publishers whose artifacts it takes."""

    body: str
    inputs: Mapping[str, "Publisher"] = field(default_factory=dict)

    def source(self, function: str) -> str:
        signature = "".join(f"{name}: Input[Artifact], " for name in self.inputs)
        check = _CHECK_INPUTS.format(inputs=", ".join(self.inputs), lost=LOST) if self.inputs else ""
        return f"def {function}({signature}published: Output[Artifact]):\n{check}{self.body}"


def bytes_publisher(data: bytes, limit: int) -> Publisher:
    """The publisher of a file with this `data`. `limit` is the most text in one publisher."""
    return _with_data(data, _BYTES, limit, {})


def worker_publisher(files: Mapping[str, str], shared: str, is_cached: bool, is_local: bool) -> Publisher:
    """The publisher of a folder with the worker's modules and `files`.

    `shared`, unless it is empty, is the source of a `SharedPodConfig` that is to stay readable. If the
    pipeline `is_local`, the modules are copied from this installation. Else they take seconds to decode. That
    has a task of its own, which an edit to the notebook leaves cached. `is_cached` is as for `minified_text`.
    """
    more = _WITH_SHARED.format(name=SHARED_FILE, shared=shared) if shared else ""
    if is_local:
        more += _WITH_INSTALLED_CODE.format(folder=source_of(str(PACKAGE_FOLDER)), packages=WORKER_PACKAGES)
        return _with_data(_packed(files), _FOLDER.format(more=more), MAX_CHARACTERS_LOCALLY, {})
    data = bz2.compress(decoder().encode()) + compressed_worker(is_cached)
    code = _with_data(data, _DECODE + _BYTES, MAX_CHARACTERS, {})
    return _with_data(_packed(files), _FOLDER.format(more=_WITH_CODE + more), MAX_CHARACTERS, {"code": code})


def volume_publisher(path: str, unpacks: bool) -> Publisher:
    """The publisher that copies or unpacks a stored object from a volume. The file's name is its digest."""
    copy = "unpack_archive" if unpacks else "copyfile"
    return Publisher(_FROM_VOLUME.format(path=source_of(path), gone=GONE, copy=copy))


def _packed(files: Mapping[str, str]) -> bytes:
    return bz2.compress(json.dumps(files, sort_keys=True).encode())


def _with_data(data: bytes, rest: str, limit: int, inputs: Mapping[str, Publisher]) -> Publisher:
    """A publisher that gets `data` into the variable `data`, and goes on with the lines in `rest`."""
    parts: dict[str, Publisher] = {}
    part_bytes = (limit - len(_BYTES)) * 4 // 5
    while data and len(data) * 5 / 4 > limit - len(rest) - _CHARACTERS_PER_INPUT * (len(parts) + len(inputs)):
        parts[f"part_{len(parts) + 1}"] = _with_data(data[:part_bytes], _BYTES, limit, {})
        data = data[part_bytes:]
    body = _DATA.format(text=base64.b85encode(data).decode().translate(str.maketrans("$&<>{", ",./:[")))
    if parts:
        listed = ", ".join(parts)
        body += f'    data = b"".join(pathlib.Path(part.path).read_bytes() for part in [{listed}]) + data\n'
    return Publisher(body + rest, {**inputs, **parts})
