"""Where a local run would repair the plan, a pod cannot: it fails, and says what to do."""

import os
import sys
from dataclasses import replace
from os.path import isabs

from kale_ext.model.manifest import Manifest, describe
from kale_ext.model.namespace_state import Conflict, NamespaceState, file_conflict, shared_file
from kale_ext.model.run import Failure, FailureCode
from kale_ext.model.task import Task
from kale_ext.worker.pod.import_filter import blob_of
from kale_ext.worker.pod.upstream_results import UpstreamResult, UpstreamResults
from kale_ext.worker.serialization.stable_names import holds_function

_LEARN = "Run the notebook once with the local engine, which remembers this, and compile it again"


def with_hint(failure: Failure, left_out: set[str], on_users_disk: bool) -> Failure:
    """Adds what a pod does otherwise than a kernel, where that could explain the exception."""
    raised = failure.exception if failure.code == "exception" else None
    hint = ""
    if raised == "FileNotFoundError" and not on_users_disk:
        hint = f"A pod has only the files that the code names. {_LEARN}; or list it in the 'files' setting"
    elif raised == "ModuleNotFoundError" and not on_users_disk:
        hint = "A pod installs only what the notebook's kernel had when the notebook was compiled"
    elif raised == "PermissionError" and not on_users_disk:
        hint = f"This pod runs as user {os.getuid()}, which the 'security_context' setting can change"
    elif raised in ("AttributeError", "KeyError", "ValueError", "OSError") and left_out:
        hint = (
            f"This step does not name {', '.join(sorted(left_out))}, so that was not imported. If it relies "
            "on what one of them registers, import it in the step"
        )
    return replace(failure, message=f"{failure.message.rstrip('.')}. {hint}.") if hint else failure


def foreign_code(task: Task, history: UpstreamResults) -> Failure | None:
    """Functions are saved as bytecode, which another version of Python would run as something else."""
    view, own = task.state, f"{sys.version_info.major}.{sys.version_info.minor}"
    others = {part: result for part, result in history.results.items() if result.python != own}
    for key in view.reach(
        view.names if task.part.reads_all else (*task.part.reads, *view.process_state_names())
    ):
        segment = view.segments.get(key)
        if not segment or not segment.blobs or not (maker := others.get(segment.part)):
            continue
        if holds_function(blob_of(segment.blobs[0], task)):
            message = (
                f"{describe(segment.name)} holds a function that {maker.title} made under Python "
                f"{maker.python}, and this pod has {own}. Give both images the same Python."
            )
            details = {"value": describe(segment.name), "made": maker.python, "used": own}
            return Failure("handover", message, code="python-mismatch", details=details)
    return None


def first_conflict(history: UpstreamResults) -> tuple[UpstreamResult, Failure] | None:
    """The first part that did not take what the parts above it left."""
    view = NamespaceState()
    file_users: list[UpstreamResult] = []
    for entry in history.entries():
        if isinstance(entry, Manifest):
            result = history.results[entry.part]
            conflict = view.conflict(entry)
            if entry.files_read or entry.files_written:
                found = (_over_files(earlier, result, history) for earlier in file_users)
                conflict = conflict or next(filter(None, found), None)
                file_users.append(result)
            if conflict:
                return result, _explain_conflict(result, conflict, history)
        view.extend([entry], history.parameters)
    return None


def _over_files(earlier: UpstreamResult, later: UpstreamResult, history: UpstreamResults) -> Conflict | None:
    # The clock proves nothing here: pods that ran one after the other need not have shared a disk.
    path = shared_file(earlier.manifest, later.manifest) or shared_file(later.manifest, earlier.manifest)
    if path and isabs(path) and path in earlier.files and path in later.files and path not in later.edited:
        return None  # Each pod filled a library's cache for itself.
    if not path:
        return file_conflict(earlier.manifest, later.manifest)
    return None if history.waited_for(later, earlier) else Conflict(earlier.manifest.part, f"the file {path}")


def _explain_conflict(result: UpstreamResult, conflict: Conflict, history: UpstreamResults) -> Failure:
    writer = history.results.get(conflict.writer)
    details = {"subject": conflict.subject}
    if writer is None:
        found = (
            f"The value of {conflict.subject} that {result.title} took is not the one that Run All gives it."
        )
        message = f"{found} Use that name openly in the step's own code."
        return Failure("handover", message, code="wrong-value", details=details)
    found = f"Because of {conflict.subject}, {result.title} must wait for {writer.title}, and it did not."
    message = f"{found} {_LEARN}{_or_tag('prev:', writer, result)}."
    return Failure("handover", message, code="out-of-order", details=details)


def _or_tag(prefix: str, source: UpstreamResult, target: UpstreamResult) -> str:
    if source.kind != "step" or target.kind != "step":
        return ""  # Shared cells take no such tag.
    if prefix == "group:":
        return "; or give both steps the same 'group:NAME' tag"
    return f"; or tag {target.title} '{prefix}{source.step}'"


def explain_need(result: UpstreamResult, view: NamespaceState, history: UpstreamResults) -> Failure | None:
    """Why a part was not given something that the parts above it have."""
    need, failure = result.manifest.missing_input, result.manifest.failure
    if need is None:
        return _explain_absent_blob(result, failure, view, history) if failure else None
    if need.kind == "name" and need.name not in view.names:
        # Most often a plain NameError. But a pod knows nothing of the steps that it did not wait for.
        hint = f"If a step above binds it: {_LEARN}."
        return replace(failure, message=f"{failure.message}. {hint}") if failure else None
    name = describe(need.name) if need.name else "a value"
    source = history.results.get(need.part or view.writers.get(need.name, ""))
    code: FailureCode = "unforeseen-input"
    details = {"value": name}
    if source is None:
        message = f"The plan did not foresee that {result.title} needs {name}. Use that name openly there."
    elif need.kind == "together":
        code = "unsaveable-value"
        details["holds"] = need.detail
        message = (
            f"{name} holds {need.detail}, which cannot be saved, so {result.title} must share a process "
            f"with {source.title}. {_LEARN}{_or_tag('group:', source, result)}."
        )
    else:
        message = f"The plan did not foresee that {result.title} needs {name} from {source.title}. {_LEARN}."
    place = (failure.cell, failure.line, failure.traceback) if failure else (None, None, "")
    return Failure("handover", message, *place, code=code, details=details)


def _explain_absent_blob(
    result: UpstreamResult, failure: Failure, view: NamespaceState, history: UpstreamResults
) -> Failure | None:
    makers = {blob: segment.part for segment in view.segments.values() for blob in segment.blobs}
    makers |= {move.table: move.part for move in view.moves.values() if move.table}
    blob = failure.details.get("blob")
    if failure.kind != "handover" or blob not in makers:
        return None
    source = history.results[makers[blob]]
    remedy = f"Tag it 'prev:{source.step}'." if source.kind == "step" else "Use that name openly there."
    found = f"It was made by {source.title}, whose output is not an input of {result.title}."
    return replace(failure, message=f"{failure.message} {found} {remedy}")
