"""What each command does. Each gives its exit status and its JSON document."""

import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kale_ext.cli.progress import Progress
from kale_ext.cli.report import show_cautions, show_diagnostics, show_outcome, show_plan, show_verdict
from kale_ext.cli.terminal import Terminal, short_path
from kale_ext.model.errors import InvalidNotebookError, UsageError
from kale_ext.service.pipeline import Pipeline

Outcome = tuple[int, object]

# So that a script finds its fields also when the notebook has errors.
_NOTHING_DONE: dict[str, dict[str, object]] = {
    "run": {"id": None, "status": "failed", "parameters": {}, "metrics": {}, "steps": []},
    "verify": {"same": False, "differences": []},
}


def perform(arguments: Namespace) -> Outcome:
    pipeline = Pipeline.open(arguments.notebook)
    out = Terminal(sys.stderr if arguments.json else sys.stdout)
    try:
        return _COMMANDS[arguments.command](pipeline, arguments, out)
    except InvalidNotebookError as error:
        show_diagnostics(Terminal(sys.stderr), pipeline, ("error", "warning"))
        refusal = {"error": str(error), "diagnostics": error.diagnostics}
        return 1, _NOTHING_DONE.get(arguments.command, {}) | refusal


def _check(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    if not arguments.json:
        show_plan(out, pipeline.plan)
        show_diagnostics(out, pipeline, ("error", "warning", "note"))
    return int(pipeline.plan.has_errors), pipeline.describe()


def _run(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    run = pipeline.prepare(
        dict(map(_assignment, arguments.parameter)),
        engine=arguments.engine,
        output=arguments.output,
        cache=not arguments.no_cache,
        kernel=arguments.kernel,
        workers=arguments.jobs,
    )
    errors = Terminal(sys.stderr)
    show_cautions(errors, pipeline)
    with _on_interrupt(run.cancel), Progress(errors) as progress:
        record = run.execute(progress.update)
    show_outcome(out, errors, pipeline, record, run.folder)
    if arguments.output and not record.error:
        out.line(f"Executed notebook: {arguments.output}")
    return int(record.status != "succeeded"), record


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise UsageError(f"-p takes NAME=VALUE, as in -p alpha=0.1; '{text}' is not that.")
    return name.strip(), value


@contextmanager
def _on_interrupt(cancel: Callable[[], None]) -> Iterator[None]:
    signals = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup the hang-up stays ignored.
    heeded = [
        number for number in signals if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, lambda *_: cancel()) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _compile(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    compiled = pipeline.compile(arguments.output_dir)
    show_cautions(Terminal(sys.stderr), pipeline)
    out.line(f"Package: {short_path(compiled['pipeline_package_path'])}")
    out.line(f"Script:  {short_path(compiled['script_path'])}")
    return 0, compiled


def _split(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    tagged = pipeline.split()
    if arguments.output:
        tagged.save(arguments.output)
    outcome = _check(tagged, arguments, out)
    out.line(
        f"Tagged notebook: {arguments.output}"
        if arguments.output
        else "Nothing was written: add -o OUT.ipynb."
    )
    return outcome


def _verify(pipeline: Pipeline, arguments: Namespace, out: Terminal) -> Outcome:
    errors = Terminal(sys.stderr)
    pipeline.validate()
    show_cautions(errors, pipeline)
    verdict = pipeline.verify(
        engine=arguments.engine, kernel=arguments.kernel, tell=lambda stage: errors.line((stage, "dim"))
    )
    show_verdict(out, pipeline, verdict)
    return int(not verdict.same), verdict


_COMMANDS = {"check": _check, "run": _run, "compile": _compile, "split": _split, "verify": _verify}
