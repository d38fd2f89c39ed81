"""Fails a step whose code goes on after a fault that changes its result: a lost write, or a refused run."""

from collections.abc import Iterator
from contextlib import contextmanager

from kale_ext.model.plan import CodeSpan
from kale_ext.model.run import Failure
from kale_ext.store.nested_runs import Refusals
from kale_ext.worker.errors.failures import PartFailedError
from kale_ext.worker.statement_timer import Timer
from kale_ext.worker.tracing.hidden_errors import HiddenError
from kale_ext.worker.tracing.tracer import Tracer


class SilentFailures:
    """Call `begin` before a part's code, and `check` after each of its spans."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._refusals = Refusals()

    def begin(self) -> None:
        self._new_refusal()

    def timer(self, span: CodeSpan, timer: Timer) -> Timer:
        """A timer that also ends the span after a lost write: the next line may delete the original."""

        @contextmanager
        def statement(line: int) -> Iterator[None]:
            with timer(line):
                yield
            if not span.may_raise and (lost := self._tracer.hidden_errors.lost_write):
                raise OSError(lost_write_message(lost))

        return statement

    def check(self, span: CodeSpan) -> None:
        """Raise PartFailedError if there has been such a fault."""
        if lost := self._tracer.hidden_errors.lost_write:
            failure = Failure(
                "exception",
                lost_write_message(lost),
                lost.cell or span.cell,
                lost.line,
                code="write-lost",
                exception="OSError",
                details={"file": lost.file},
            )
            raise PartFailedError(failure)
        if message := self._new_refusal():
            raise PartFailedError(Failure("engine", message, span.cell, code="runs-itself"))

    def _new_refusal(self) -> str:
        with self._tracer.own_work():
            return self._refusals.take_new()


def lost_write_message(lost: HiddenError) -> str:
    file = repr(lost.file) if lost.file else "A file"
    return f"{lost.text}. {file} was not written whole, and Python raised nothing in the notebook."
