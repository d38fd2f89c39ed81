"""The page's "Errors" section: each distinct failure, with the steps that it ended."""

import re
from dataclasses import dataclass

from kale_ext.model.run import Failure, RunRecord
from kale_ext.util.html import text_block

_MAX_FAILURES = 20
_MAX_TRACEBACK_LENGTH = 20_000
_CELL_FILE_NAME = re.compile(r"<cell ([^<>]+)>")


@dataclass(frozen=True, slots=True)
class FailureGroup:
    """A failure and the steps that share it. A broken import fails every first step alike."""

    failure: Failure
    steps: list[str]
    """Empty if the run failed and no step is to blame."""
    traceback_html: str


@dataclass(frozen=True, slots=True)
class ErrorsSection:
    groups: list[FailureGroup]
    omitted: int
    """The number of further failures."""


def errors_section(run: RunRecord, cell_titles: dict[str, str]) -> ErrorsSection | None:
    """The run's failures, or None if it has none."""
    steps = run.all_steps
    failures = [run.error] if run.error else []
    for step in steps:
        if step.error and step.error not in failures:
            failures.append(step.error)
    if not failures:
        return None
    groups = [
        FailureGroup(
            failure,
            steps=[step.name for step in steps if step.error == failure],
            traceback_html=_traceback_html(failure.traceback, cell_titles),
        )
        for failure in failures[:_MAX_FAILURES]
    ]
    return ErrorsSection(groups, omitted=len(failures) - len(groups))


def _traceback_html(traceback: str, cell_titles: dict[str, str]) -> str:
    """The traceback as a `<pre>` element, with the cells named as on the page and not by their ids."""
    if not traceback:
        return ""
    titled = _CELL_FILE_NAME.sub(lambda match: cell_titles.get(match[1], match[0]), traceback)
    return text_block(titled, "traceback", _MAX_TRACEBACK_LENGTH)
