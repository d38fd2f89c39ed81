"""The source of each lightweight Python component."""

import base64
import json
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from kale_ext.kubeflow.compiler.literals import source_of
from kale_ext.kubeflow.compiler.tasks import LAST, PodTask
from kale_ext.kubeflow.compiler.worker_archive import worker_archive
from kale_ext.kubeflow.names import Identifiers, stem_of
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import ReplayableStatement
from kale_ext.model.pod import PackageIndex, SharedPodConfig

MAX_SOURCE_BYTES = 100_000
"""A component's source is one argument of a command. Linux allows 131,071 bytes, and Kubeflow adds to it."""
_CHUNK = 72_000
"""As base64, which nothing expands, it fits one component."""

Publisher = Callable[[str], str]
"""Gives a component's source, for the name of its function."""

_PUBLISH_BYTES = '''\
def {function}({earlier}published: Output[Artifact]):
    import base64, pathlib

    archive = {before}base64.b64decode("""
{archive}""")
    pathlib.Path(published.path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(published.path).write_bytes(archive)
'''

_PUBLISH_WORKER = '''\
def {function}({earlier}published: Output[Artifact]):
    # The parameters and the shared cells' imports and definitions, which any step may repeat
    shared = {shared}
    import base64, bz2, json, pathlib

    # The code that runs a step, and the versions of the kernel's packages, as file names and texts
    archive = {before}base64.b64decode("""
{archive}""")
    files = json.loads(bz2.decompress(archive))
    for name, text in [*files.items(), ("shared-0000.json", json.dumps(shared))]:
        path = pathlib.Path(published.path, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
'''

_PUBLISH_MORE = """\
def {function}(earlier: Input[Artifact], published: Output[Artifact]):
    # Shared cells for which the task before had no room
    shared = {shared}
    import json, pathlib, shutil

    shutil.copytree(earlier.path, published.path, dirs_exist_ok=True)
    pathlib.Path(published.path, "shared-{number:04}.json").write_text(json.dumps(shared))
"""

_RUN = """\
def {function}({signature}):
    import sys
    sys.path.insert(0, worker.path)
    from kale_ext.worker.pod.main import {entry}
    {entry}({job}, worker, [{inputs}], {output}, {parameters}{more})
"""


def file_publishers(archive: bytes) -> Iterator[Publisher]:
    for start in range(0, len(archive), _CHUNK):
        yield partial(_filled, _PUBLISH_BYTES, _holding(archive, start), "A file")


def worker_publishers(shared: SharedPodConfig, package_index: PackageIndex) -> Iterator[Publisher]:
    """A row of tasks, each of which adds to what the one before has published. One is often enough."""
    archive = worker_archive(package_index)
    *first, last = range(0, len(archive), _CHUNK)
    yield from file_publishers(archive[:last] if first else b"")
    holding, subject = _holding(archive, last), "The worker, with the parameters' defaults,"
    bare = _filled(
        _PUBLISH_WORKER, holding | {"shared": source_of(replace(shared, replayables=()))}, subject, ""
    )
    for number, portion in enumerate(_spread(shared, MAX_SOURCE_BYTES - _size(bare) - 1000)):
        fields = holding | {"shared": source_of(portion), "number": number}
        if number:
            yield partial(_filled, _PUBLISH_MORE, fields, "A statement in the shared cells")
        else:
            yield partial(_filled, _PUBLISH_WORKER, fields, subject)


def _holding(archive: bytes, start: int) -> dict[str, object]:
    return {
        "earlier": "earlier: Input[Artifact], " if start else "",
        "before": "pathlib.Path(earlier.path).read_bytes() + " if start else "",
        "archive": "\n".join(textwrap.wrap(base64.b64encode(archive[start : start + _CHUNK]).decode(), 1000)),
    }


def _spread(shared: SharedPodConfig, room: int) -> Iterator[SharedPodConfig]:
    current, replayables = replace(shared, replayables=()), list[ReplayableStatement]()
    for replayable in shared.replayables:
        size = _size(source_of(replayable)) + 12
        if size > room:
            yield replace(current, replayables=tuple(replayables))
            current, replayables, room = SharedPodConfig(), [], MAX_SOURCE_BYTES - 1000
        replayables.append(replayable)
        room -= size
    yield replace(current, replayables=tuple(replayables))


def runner(function: str, task: PodTask, inputs: list[str], parameters: Mapping[str, tuple[str, str]]) -> str:
    """`parameters` has the argument and its annotation for each of the notebook's names."""
    is_last = task.job.name == LAST
    has_report = task.options.report is not False and any(part.kind == "step" for part in task.job.parts)
    identifiers = Identifiers([*inputs, *(argument for argument, _ in parameters.values())])
    exports = [identifiers.claim(stem_of(variable), "_output") for variable in task.job.exports.values()]
    signature = [
        *(f"{name}: Input[Artifact]" for name in ("worker", *inputs)),
        *(f"{argument}: {annotation}" for argument, annotation in parameters.values()),
        "metrics: Output[Metrics]" if is_last else "values: Output[Artifact]",
        *(["report: Output[HTML]"] if has_report else []),
        *(f"{name}: Output[Artifact]" for name in exports),
    ]
    given = ", ".join(f"{source_of(name)}: {argument}" for name, (argument, _) in parameters.items())
    fields: dict[str, object] = {
        "signature": ", ".join(signature),
        "job": source_of(task.job),
        "entry": "finish" if is_last else "run_job",
        "inputs": ", ".join(inputs),
        "output": "metrics" if is_last else "values",
        "parameters": f"{{{given}}}",
        "more": (", report" if has_report else "") + (f", exports=[{', '.join(exports)}]" if exports else ""),
    }
    return _filled(_RUN, fields, f"The code of '{task.title}'", function)


def _size(source: str) -> int:
    return len(json.dumps(source, ensure_ascii=False).encode())  # As a cluster passes it


def _filled(template: str, fields: Mapping[str, object], subject: str, function: str) -> str:
    source = template.format(function=function, **fields)
    if (size := _size(source)) > MAX_SOURCE_BYTES:
        raise UsageError(
            f"{subject} takes {size:,} bytes, and a Kubeflow task holds at most {MAX_SOURCE_BYTES:,}. "
            "Split it, or move the data in it to a file."
        )
    return source
