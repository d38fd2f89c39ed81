"""Warns of what a task's pod will lack, and decides whether Kubeflow's cache can be trusted with the task."""

import os
import re
from collections.abc import Container, Iterator

from kale_ext.kubeflow.bundle.file_discovery import PartDependencies
from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.compiler.task_options import unsupported_tags
from kale_ext.kubeflow.compiler.tasks import PodTask
from kale_ext.libraries.calls import function_effect, method_effect
from kale_ext.libraries.outside_effects import package_may_act
from kale_ext.model.clock_readings import CLOCKS
from kale_ext.model.code_references import words_in
from kale_ext.model.diagnostic import Diagnostic

_URL = re.compile(r"(?!file)[a-z][a-z0-9+]*://\S*")
_VARIABLE_LOOKUP = re.compile(r"""(?:getenv\(|environ\.get\(|environ\[)\s*["'](\w+)["'](?!\s*\]\s*=[^=])""")
_READS_VARIABLES = frozenset({"environ", "environb", "getenv", "expandvars"})
_READS_CLOCK = CLOCKS | {"clock_gettime", "timeit", "uuid1"}
_IN_EVERY_POD = ("HOME", "PATH", "PWD", "TMPDIR", "HOSTNAME", "LANG", "PYTHONHASHSEED")
_MACHINE_VARIABLE = re.compile(
    r"_|USER(NAME)?|LOGNAME|SHELL|TERM|DISPLAY|TE?MP|VIRTUAL_ENV|CUDA_VISIBLE_DEVICES|\w+_NUM_THREADS"
    r"|(XDG|JPY|JUPYTER|JUPYTERHUB|CONDA|VSCODE|SSH)_\w+|" + "|".join(_IN_EVERY_POD)
)


def why_not_cached(
    task: PodTask,
    dependencies: list[PartDependencies],
    config: CompileConfig,
    on_volume: bool,
    lacks_files: bool,
    acting: Container[str],
) -> str:
    """Why Kubeflow's cache cannot be trusted with a task, or "" if it can.

    That cache sees only code, parameters and input artifacts, and a task that it skips has no outside
    effects. `on_volume` says whether the notebook's folder is on a mounted volume. `acting` has the parts
    that may have outside effects which analysis cannot name.
    """
    references = [each for of_part in dependencies for each in of_part.references]
    texts = {text for each in references for text in each.texts}
    patterns = [pattern for part in task.job.parts for pattern in part.files]
    if any(config.is_mounted(path) or path.startswith("KALE_VOLUME_") for path in (*texts, *patterns)):
        return "uses a volume"
    if on_volume and (patterns or any(of_part.found for of_part in dependencies)):
        return "uses files on a volume"
    if any(pattern.startswith("*") for pattern in patterns):
        return f"opens a file that may be {'on a volume' if config.volumes else 'at a URL'}"
    if any(each.runs_programs for each in references):
        return "runs a shell command or another program"
    if any(map(_URL.fullmatch, texts)):
        return "names a URL"
    if lacks_files:
        return "reads a file that is not in the package"
    if any(each.part.id in acting or _may_use_a_service(each) for each in dependencies):
        return "may use a database or a service, or have another outside effect"
    if any(not secret.variable.startswith("PIP_") for secret in task.options.secrets):
        return "has a secret, whose value may change"
    words = words_in(references)
    if not words.isdisjoint(_READS_VARIABLES):
        return "may read an environment variable"
    if not words.isdisjoint(_READS_CLOCK) or not texts.isdisjoint(("now", "today")):
        return "may read the clock"
    return ""


def _may_use_a_service(of_part: PartDependencies) -> bool:
    """Whether the part may reach outside in a way that `Plan.unseen_effects` leaves out.

    Those are pandas' SQL calls, code in a string, and what the user's modules do when they are imported.
    """
    imported = {path.partition(".")[0] for each in of_part.in_modules for path in each.references.imports}
    names = {name for each in of_part.references for name in each.names}
    words = names.union(*(each.attributes for each in of_part.references))
    return (
        any(map(package_may_act, imported))
        or not names.isdisjoint(("exec", "eval"))
        or any(
            function_effect(f"pandas.{word}").external or method_effect(word, "").external for word in words
        )
    )


def not_cached_note(task: PodTask, reason: str) -> Diagnostic:
    """The note for a `reason` that `why_not_cached` gave."""
    message = f"Kubeflow will not cache '{task.title}' or what follows from it, as it {reason}."
    remedy = "Tag it 'cache:enabled' if that gives the same each time, and need not happen again."
    return Diagnostic("not-cached", "note", message, remedy, *_first_line(task))


def no_expiry_note(task: PodTask, age: str) -> Diagnostic:
    """The note for a task with a step that may be reused only up to an age."""
    message = (
        f"Kubeflow will not cache '{task.title}' or what follows from it, as a task cannot tell it to drop "
        f"a result after {age}."
    )
    remedy = "Tag it 'cache:enabled' if a result of any age will do."
    return Diagnostic("not-cached", "note", message, remedy, *_first_line(task))


def task_warnings(
    task: PodTask, dependencies: list[PartDependencies], config: CompileConfig, python: str, on_volume: bool
) -> Iterator[Diagnostic]:
    """The ways in which a task's pod will differ from the kernel, whose version is `python`."""
    for tag in unsupported_tags(task.options):
        message = f"Kubeflow has nothing like '{tag}', so '{task.title}' runs without it."
        yield Diagnostic(
            "not-applied", "note", message, "It still holds on other engines.", *_first_line(task)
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
    if _READS_VARIABLES.isdisjoint(words_in(references)):
        return ()
    named = os.environ.keys() & {text for each in references for text in each.texts}
    return tuple(sorted(name for name in named if not _MACHINE_VARIABLE.fullmatch(name)))


def _missing_variables(
    task: PodTask, dependencies: list[PartDependencies], config: CompileConfig
) -> Iterator[Diagnostic]:
    in_pod = {
        *_IN_EVERY_POD,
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


def _first_line(task: PodTask) -> tuple[str | None, int | None]:
    """The cell and line at which the task's code starts, if it has any."""
    return next(((span.cell, span.line) for part in task.job.parts for span in part.code_spans), (None, None))
