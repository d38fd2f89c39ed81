"""What a task may not find as the kernel does, and whether Kubeflow's cache can be trusted with it."""

import os
import re
from collections.abc import Iterator

from kale_ext.kubeflow.bundle.file_discovery import FileDependencies
from kale_ext.kubeflow.compiler.config import CompileConfig
from kale_ext.kubeflow.compiler.task_options import left_out
from kale_ext.kubeflow.compiler.tasks import PodTask
from kale_ext.model.diagnostic import Diagnostic

_URL = re.compile(r"(?!file)[a-z][a-z0-9+]*://\S*")
_LOOKED_UP = re.compile(r"""(?:getenv\(|environ\.get\(|environ\[)\s*["'](\w+)["'](?!\s*\]\s*=[^=])""")
_IN_EVERY_POD = ("HOME", "PATH", "PWD", "TMPDIR", "HOSTNAME", "LANG", "PYTHONHASHSEED")


def why_not_cached(
    task: PodTask, wants: list[FileDependencies], target: CompileConfig, on_volume: bool, lacks_files: bool
) -> str:
    """That cache sees only code, parameters and inputs. `on_volume` is about the notebook's folder."""
    references = [each for wanted in wants for each in wanted.references]
    texts = {text for each in references for text in each.texts}
    patterns = [pattern for part in task.job.parts for pattern in part.files]
    if any(target.is_mounted(path) or path.startswith("KALE_VOLUME_") for path in (*texts, *patterns)):
        return "uses a volume"
    if on_volume and (patterns or any(each.found for each in wants)):
        return "uses files on a volume"
    if target.volumes and any(pattern.startswith("*") for pattern in patterns):
        return "opens a file that may be on a volume"
    if any(each.runs_programs for each in references):
        return "runs a shell command or another program"
    if any(map(_URL.fullmatch, texts)):
        return "names a URL"
    return "reads a file that is not in the package" if lacks_files else ""


def not_cached(task: PodTask, reason: str) -> Diagnostic:
    message = f"Kubeflow will not cache '{task.title}' or what follows from it, as it {reason}."
    remedy = "Tag it 'cache:enabled' if that gives the same each time."
    return Diagnostic("not-cached", "note", message, remedy, *_place(task))


def cautions(
    task: PodTask, wants: list[FileDependencies], target: CompileConfig, python: str, on_volume: bool
) -> Iterator[Diagnostic]:
    for tag in left_out(task.options):
        message = f"Kubeflow has nothing like '{tag}', so '{task.title}' runs without it."
        yield Diagnostic("not-applied", "note", message, "It still holds on other engines.", *_place(task))
    if (named := re.match(r"python:(3\.\d+)", task.image)) and named[1] != python:
        message = f"The image {task.image} has another Python than the notebook's kernel, which has {python}."
        remedy = f"Use python:{python}. The kernel's packages may not exist for another."
        yield Diagnostic("python-differs", "warning", message, remedy)
    for at in () if on_volume else filter(None, (each.unknown for each in wants)):
        message = f"'{task.title}' reads a file that its code does not name, and a pod may lack it."
        remedy = "Run the notebook once with the local engine and compile again, or list it under 'files'."
        yield Diagnostic("file-unknown", "note", message, remedy, at.span.cell, at.span.line)
    given = {
        *_IN_EVERY_POD,
        *(s.variable for s in task.options.secrets),
        *(v.variable for v in target.volumes),
    }
    for snippet in (snippet for each in wants for snippet in each.snippets):
        for name in sorted(set(_LOOKED_UP.findall(snippet.span.source)) & os.environ.keys() - given):
            message = f"The environment variable {name} is set here, and nothing sets it in the pod."
            remedy = f"Make it a parameter, or add a 'secret:NAME:KEY:{name}' tag."
            yield Diagnostic(
                "variable-missing", "warning", message, remedy, snippet.span.cell, snippet.line_of(name)
            )


def _place(task: PodTask) -> tuple[str | None, int | None]:
    return next(((span.cell, span.line) for part in task.job.parts for span in part.code_spans), (None, None))
