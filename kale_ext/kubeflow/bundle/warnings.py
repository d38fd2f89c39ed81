"""Warns of what a task's pod will lack."""

import os
import re
from collections.abc import Iterator

from kale_ext.kubeflow.bundle.file_discovery import PartDependencies
from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.compiler.task_options import unsupported_tags
from kale_ext.kubeflow.compiler.tasks import PodTask
from kale_ext.model.code_references import words_in
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.pod import IN_EVERY_POD, MACHINE_VARIABLE

_VARIABLE_LOOKUP = re.compile(r"""(?:getenv\(|environ\.get\(|environ\[)\s*["'](\w+)["'](?!\s*\]\s*=[^=])""")
READS_VARIABLES = frozenset({"environ", "environb", "getenv", "expandvars"})


def task_warnings(
    task: PodTask, dependencies: list[PartDependencies], config: CompileConfig, python: str, on_volume: bool
) -> Iterator[Diagnostic]:
    """The ways in which a task's pod will differ from the kernel, whose version is `python`."""
    for tag in unsupported_tags(task.options):
        message = f"Kubeflow has nothing like '{tag}', so '{task.title}' runs without it."
        yield Diagnostic(
            "not-applied", "note", message, "It still holds on other engines.", *first_line(task)
        )
    image_python = re.match(r"python:(3\.\d+)", task.image)
    if image_python and image_python[1] != python:
        message = f"The image {task.image} has another Python than the notebook's kernel, which has {python}."
        remedy = f"Use python:{python}. The kernel's packages may not exist for another."
        yield Diagnostic("python-differs", "warning", message, remedy)
    if not on_volume:
        yield from _unknown_files(task, dependencies)
    yield from _missing_variables(task, dependencies, config)


def _unknown_files(task: PodTask, dependencies: list[PartDependencies]) -> Iterator[Diagnostic]:
    for of_part in dependencies:
        if at := of_part.unknown_file_at:
            message = f"'{task.title}' reads a file that its code does not name, and a pod may lack it."
            remedy = (
                "Run the notebook once with the local engine and compile again, or list it under 'files'."
            )
            yield Diagnostic("file-unknown", "note", message, remedy, at.span.cell, at.span.line)


def variables_set_here(dependencies: list[PartDependencies]) -> tuple[str, ...]:
    """The environment variables that the code may look up, but for those that describe this machine."""
    references = [each for of_part in dependencies for each in of_part.references]
    if READS_VARIABLES.isdisjoint(words_in(references)):
        return ()
    named = os.environ.keys() & {text for each in references for text in each.texts}
    return tuple(sorted(name for name in named if not MACHINE_VARIABLE.fullmatch(name)))


def _missing_variables(
    task: PodTask, dependencies: list[PartDependencies], config: CompileConfig
) -> Iterator[Diagnostic]:
    in_pod = {
        *IN_EVERY_POD,
        *(secret.variable for secret in task.options.secrets),
        *(volume.variable for volume in config.volumes),
    }
    only_here = os.environ.keys() - in_pod
    for of_part in dependencies:
        for snippet in of_part.snippets:
            for name in sorted(only_here.intersection(_VARIABLE_LOOKUP.findall(snippet.span.source))):
                message = f"The environment variable {name} is set here, and nothing sets it in the pod."
                remedy = f"Make it a parameter, or add a 'secret:NAME:KEY:{name}' tag."
                yield Diagnostic(
                    "variable-missing", "warning", message, remedy, snippet.span.cell, snippet.line_of(name)
                )


def first_line(task: PodTask) -> tuple[str | None, int | None]:
    """The cell and line at which the task's code starts, if it has any."""
    return next(((span.cell, span.line) for part in task.job.parts for span in part.code_spans), (None, None))
