"""Tells whether a run that did not reach its end has left a variable as the whole notebook would."""

from collections.abc import Collection, Iterator

from kale_ext.model.errors import UsageError
from kale_ext.model.history import PlanSnapshot
from kale_ext.model.plan import Part, title_of
from kale_ext.store.variables import SavedVariables


class UnfinishedRunError(UsageError):
    """A run has failed, or is still going on, and so lacks what was asked for."""


def check_is_final(saved: SavedVariables, name: str) -> None:
    """Raise UnfinishedRunError if a part that has not finished may bind or change the variable."""
    record, finished = saved.record, {manifest.part for manifest in saved.manifests}
    if record.status == "running":
        raise UnfinishedRunError(
            f"Run {record.id} is still running. Wait for it, or name another with --run."
        )
    if part := unfinished_writer(saved.snapshot, finished, name):
        ending = {"failed": "failed", "cancelled": "was cancelled"}.get(record.status, "ended early")
        remedy = "Run again, or name another run with --run."
        if step := saved.steps.get(saved.state.writers.get(name, "")):
            remedy += f" For the unfinished value, pass --step {step}."
        raise UnfinishedRunError(
            f"Run {record.id} {ending}, and {title_of(part.step)}, which may set '{name}', "
            f"did not finish. {remedy}"
        )


def unfinished_writer(snapshot: PlanSnapshot, finished: Collection[str], name: str) -> Part | None:
    """The first part, other than those with these ids, that may bind the variable or change its value."""
    unfinished = [part for part in snapshot.parts if part.id not in finished]
    writers = set(_last_writers(snapshot, name)) if unfinished else set()
    return next((part for part in unfinished if part.id in writers or name in part.rebinds), None)


def _last_writers(snapshot: PlanSnapshot, name: str) -> Iterator[str]:
    """The ids of the parts that may be the last to bind the variable, or to change an object in its value.

    A plan has only the changes that later parts see, so the run's code is analysed again. Analysis follows
    calls and other names for a value. It takes a call that it does not know to change the arguments, and
    whatever earlier calls of that kind were given or have returned.
    """
    from kale_ext.analysis.dataflow.abstract_values import reachable
    from kale_ext.analysis.dataflow.unknown_code import is_within_reach_of_unknown_code
    from kale_ext.analysis.ir.deep_code import recursion_guard
    from kale_ext.analysis.walker import Walker
    from kale_ext.model.document import Cell, Document

    code = [(part.position, part.id, span) for part in snapshot.parts for span in part.code_spans]
    code += ((each.position, each.id, each.span) for each in snapshot.replayables)
    cells = tuple(
        Cell(str(number), span.source, "step", owner, may_raise=span.may_raise)
        for number, (_, owner, span) in enumerate(sorted(code, key=lambda each: each[0]))
    )
    document = Document(cells, own_modules=frozenset(snapshot.own_modules))
    with recursion_guard():
        state = Walker(cautious=True).walk(document, cells).state
    names = state.names
    binding = names.bindings.get(name)
    bound_at = binding.owner.position if binding and binding.certain else -1
    yield from (binder.step for binder, _ in names.wildcard_binders if binder.position > bound_at)
    if state.last_unknown_user and is_within_reach_of_unknown_code(state, name):
        yield state.last_unknown_user.step
    if binding:
        objects = reachable(binding.value, through_code=False)
        yield from (each.last_mutator.step for each in objects if each.last_mutator)
    while binding:
        yield binding.owner.step
        binding = binding.earlier
