"""Writes the source of the lightweight Python component that runs a job."""

import json
from collections.abc import Mapping, Sequence

from kale_ext.kubeflow.compiler.literals import source_of
from kale_ext.kubeflow.compiler.publishers import GONE, LOST
from kale_ext.kubeflow.compiler.tasks import LAST_JOB, PodTask
from kale_ext.kubeflow.names import Identifiers, stem_of
from kale_ext.model.errors import UsageError

MAX_CONTAINER_BYTES = 60_000
"""The most for a task's command and arguments, as JSON. Up to version 3.5, Argo has them twice in one
environment variable, and Linux allows that 131,071 bytes."""
_MAX_PARAMETERS_NAMED = 20

_RUN = """\
def {function}({signature}):
{start}\
    sys.path.insert(0, worker.path)
    from kale_ext.worker.pod.main import {entry}
    {entry}({job}, worker, [{inputs}], {output}, {parameters}{more})
"""

# Kubeflow downloads nothing for an object that is missing, and goes on.
_CHECK_AND_UNPACK = f"""\
    import hashlib, os, shutil, sys, tempfile, types
    for it in [{{stored}}]:
        content = open(it.path, "rb").read() if os.path.isfile(it.path) else b""
        if hashlib.sha256(content).hexdigest() not in it.uri:
            sys.exit(it.uri + " {GONE}")
    it, worker, content = worker, types.SimpleNamespace(path=tempfile.mkdtemp(), uri=worker.uri), None
    shutil.unpack_archive(it.path, worker.path)
"""

_COUNT_FILES = f"""\
    import os, sys
    if sum(f[-4:] != ".pyc" for *_, fs in os.walk(worker.path) for f in fs) < {{count}}:
        sys.exit(worker.uri + " {LOST}")
"""


def job_source(
    function: str,
    task: PodTask,
    job: str,
    artifacts: Sequence[str],
    parameters: Mapping[str, tuple[str, str]],
    is_imported: bool,
    worker_file_count: int,
) -> str:
    """The source of the function that runs a task's job, which the expression `job` gives.

    `artifacts` names the function's input artifacts. `parameters` maps each of the notebook's parameters to
    the name and annotation of the function's argument. If `is_imported`, the artifacts "worker", "code" and
    "files" come straight from the store. `worker_file_count` is zero if no task is cached.
    """
    is_last = task.job.name == LAST_JOB
    has_report = task.options.report is not False and any(part.kind == "step" for part in task.job.parts)
    identifiers = Identifiers([*artifacts, *(argument for argument, _ in parameters.values())])
    exports = [identifiers.claim(stem_of(variable), "_output") for variable in task.job.exports.values()]
    signature = [
        *(f"{name}: Input[Artifact]" for name in artifacts),
        *(f"{argument}: {annotation}" for argument, annotation in parameters.values()),
        "metrics: Output[Metrics]" if is_last else "values: Output[Artifact]",
    ]
    more_arguments = ""
    if has_report:
        signature.append("report: Output[HTML]")
        more_arguments += ", report"
    if exports:
        signature += [f"{name}: Output[Artifact]" for name in exports]
        more_arguments += f", exports=[{', '.join(exports)}]"
    stored = ", ".join(name for name in artifacts if name in ("worker", "code", "files"))
    start = _COUNT_FILES.format(count=worker_file_count) if worker_file_count else "    import sys\n"
    return _RUN.format(
        function=function,
        signature=", ".join(signature),
        start=_CHECK_AND_UNPACK.format(stored=stored) if is_imported else start,
        job=job,
        entry="finish" if is_last else "run_job",
        inputs=", ".join(name for name in artifacts if name not in ("worker", "code")),
        output="metrics" if is_last else "values",
        parameters=_parameter_values({name: each[0] for name, each in parameters.items()}, exports),
        more=more_arguments,
    )


def has_last_task(pipeline: Mapping[str, object]) -> bool:
    """Whether a pipeline's spec has the last task that `job_source` writes, which repeats all metrics."""
    return "from kale_ext.worker.pod.main import finish" in json.dumps(pipeline.get("deploymentSpec"))


def _parameter_values(arguments: Mapping[str, str], exports: Sequence[str]) -> str:
    """An expression for the parameters' values by name. A long list is not spelled out a second time."""
    is_short = len(arguments) <= _MAX_PARAMETERS_NAMED
    named = {name: argument for name, argument in arguments.items() if is_short or argument != f"p_{name}"}
    source = "{" + ", ".join(f"{source_of(name)}: {argument}" for name, argument in named.items()) + "}"
    if is_short:
        return source
    others = [*named.values(), *exports]
    return f'{source} | {{k[2:]: v for k, v in locals().items() if k[:2] == "p_" and k not in {others}}}'


def size_as_json(source: str) -> int:
    """The most bytes that a text takes in a container's spec. Go writes each of <, > and & as six."""
    return len(json.dumps(source, ensure_ascii=False).encode()) + 5 * sum(map(source.count, "<>&"))


def check_size(source: str, beside: int, subject: str) -> None:
    """Raise UsageError if a component's source, with the bytes `beside` it, is too much for a task."""
    if (size := size_as_json(source) + beside) > MAX_CONTAINER_BYTES:
        raise UsageError(
            f"The command of {subject} takes {size:,} bytes, and a task holds {MAX_CONTAINER_BYTES:,}. "
            "It has too many parameters or inputs: put parameters together in a dict, or steps in a group."
        )
