"""Explains a pod's failures. Where a local run would repair the plan, a pod fails, and says what to do."""

import os
import sys
from dataclasses import replace
from os.path import isabs
from pathlib import PurePosixPath

from kale_ext.model.manifest import LIBRARY, Manifest, describe, is_library_state
from kale_ext.model.namespace_state import Conflict, NamespaceState
from kale_ext.model.run import Failure, FailureCode
from kale_ext.model.task import Task
from kale_ext.model.traces import Traces, listing_of
from kale_ext.worker.pod.import_filter import blob_of
from kale_ext.worker.pod.upstream_results import UpstreamResult, UpstreamResults
from kale_ext.worker.serialization.stable_names import holds_function

_REMEDY = "Run the notebook once with the local engine, which remembers this, and compile it again"


def with_hint(failure: Failure, left_out: set[str], on_users_disk: bool) -> Failure:
    """The failure, with a hint on how a pod differs from a kernel if that could explain it."""
    raised = failure.exception if failure.code == "exception" else None
    hint = ""
    if raised == "FileNotFoundError" and not on_users_disk:
        hint = f"A pod has only the files that the code names. {_REMEDY}; or list it in the 'files' setting"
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


def python_mismatch(task: Task, upstream: UpstreamResults) -> Failure | None:
    """A failure if the task needs a function that another version of Python saved.

    Functions are saved as bytecode, which this version would run as something else.
    """
    state = task.state
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    others = {part: result for part, result in upstream.results.items() if result.python != own}
    for key in state.reach(state.input_names(task.part)):
        segment = state.segments.get(key)
        if not segment or not segment.blobs or segment.part not in others:
            continue
        maker = others[segment.part]
        if holds_function(blob_of(segment.blobs[0], task)):
            message = (
                f"{describe(segment.name)} holds a function that {maker.title} made under Python "
                f"{maker.python}, and this pod has {own}. Give both images the same Python."
            )
            details = {"value": describe(segment.name), "made": maker.python, "used": own}
            return Failure("handover", message, code="python-mismatch", details=details)
    return None


def first_conflict(upstream: UpstreamResults) -> tuple[UpstreamResult, Failure] | None:
    """The first part that did not take what the parts above it left, with its failure."""
    state, parameters = NamespaceState(), upstream.stored_parameters
    file_users: list[UpstreamResult] = []
    for entry in upstream.entries():
        if isinstance(entry, Manifest):
            result = upstream.results[entry.part]
            conflict = state.conflict(entry)
            if result.traces.input_files or result.traces.output_files:
                found = (_file_conflict_between(earlier, result, upstream) for earlier in file_users)
                conflict = conflict or next(filter(None, found), None)
                file_users.append(result)
            if conflict:
                return result, _explain_conflict(result, conflict, upstream)
        state.extend([entry], parameters)
    return None


def _file_conflict_between(
    earlier: UpstreamResult, later: UpstreamResult, upstream: UpstreamResults
) -> Conflict | None:
    """A file that both parts used, one of them writing, if the later did not wait for the earlier."""
    one, other = earlier.traces, later.traces
    # For a reader the clock proves nothing: pods that ran one after the other need not have shared a disk.
    path = _shared_file(one, other) or _shared_file(other, one) or _in_missed_folder(one, other)
    if path and isabs(path) and path in earlier.files and path in later.files and path not in later.edited:
        return None  # Each pod filled a library's cache for itself.
    if not path and earlier.manifest.started + earlier.manifest.seconds > later.manifest.started:
        path = min(one.paths_written() & other.paths_written(), default=None)
    if not path or upstream.waited_for(later, earlier):
        return None
    return Conflict(earlier.manifest.part, f"the file {path}")


def _shared_file(writer: Traces, reader: Traces) -> str | None:
    """A path that `writer` wrote and `reader` read, or would have found in a folder that it listed."""
    read = reader.paths_read() if writer.output_files else set()
    return min(
        (path for path in writer.paths_written() if not read.isdisjoint((path, listing_of(path)))),
        default=None,
    )


def _in_missed_folder(writer: Traces, reader: Traces) -> str | None:
    """A path that `writer` wrote in a folder which `reader` found absent, walked, or made and listed."""
    missed = set(reader.read_back_files)
    for path, state in reader.input_files.items():
        if "tree " in state or ("absent" in state and path not in reader.output_files):
            missed.add(path)
    written = (path for path in writer.paths_written() if not isabs(path))
    return min(
        (path for path in written if not missed.isdisjoint(map(str, PurePosixPath(path).parents))),
        default=None,
    )


def _explain_conflict(result: UpstreamResult, conflict: Conflict, upstream: UpstreamResults) -> Failure:
    writer = upstream.results.get(conflict.writer)
    details = {"subject": conflict.subject}
    if writer is None:
        found = (
            f"The value of {conflict.subject} that {result.title} took is not the one that Run All gives it."
        )
        message = f"{found} Use that name openly in the step's own code."
        return Failure("handover", message, code="wrong-value", details=details)
    if conflict.name and is_library_state(conflict.name):
        return _lacks_library_state(result, writer, conflict.subject)
    found = f"Because of {conflict.subject}, {result.title} must wait for {writer.title}, and it did not."
    message = f"{found} {_REMEDY}{_or_tag('prev:', writer, result)}."
    return Failure("handover", message, code="out-of-order", details=details)


def _lacks_library_state(result: UpstreamResult, source: UpstreamResult, library: str) -> Failure:
    message = (
        f"The pod of {result.title} lacks the state in which {source.title} left {library}. That cannot go "
        f"from pod to pod, so the two must share one. {_REMEDY}{_or_tag('group:', source, result)}."
    )
    details = {"value": library, "holds": "its state", "library": library}
    return Failure("handover", message, code="unsaveable-value", details=details)


def _or_tag(prefix: str, source: UpstreamResult, target: UpstreamResult) -> str:
    """The end of a remedy that offers a 'prev:' or 'group:' tag."""
    if source.kind != "step" or target.kind != "step":
        return ""  # Shared cells take no such tag.
    if prefix == "group:":
        return "; or give both steps the same 'group:NAME' tag"
    return f"; or tag {target.title} '{prefix}{source.step}'"


def explain_missing_input(
    result: UpstreamResult, state: NamespaceState, upstream: UpstreamResults
) -> Failure | None:
    """A failure that says why a part was not given a value that the parts above it have, if that is so."""
    missing, failure = result.manifest.missing_input, result.manifest.failure
    if missing is None:
        return _explain_absent_blob(result, failure, state, upstream) if failure else None
    if missing.kind == "name" and missing.name not in state.names:
        # Most often a plain NameError. But a pod knows nothing of the steps that it did not wait for.
        hint = f"If a step above binds it: {_REMEDY}."
        return replace(failure, message=f"{failure.message}. {hint}") if failure else None
    name = describe(missing.name) if missing.name else "a value"
    source = upstream.results.get(missing.part or state.writers.get(missing.name, ""))
    code: FailureCode = "unforeseen-input"
    details = {"value": name}
    if source is None:
        message = f"The plan did not foresee that {result.title} needs {name}. Use that name openly there."
    elif missing.kind != "lost" and (library := _library_behind(missing.name, source, state)):
        lacking = _lacks_library_state(result, source, describe(library))
        code, message, details = lacking.code, lacking.message, lacking.details
    elif missing.kind == "together":
        code = "unsaveable-value"
        details["holds"] = missing.detail
        message = (
            f"{name} holds {missing.detail}, which cannot be saved, so {result.title} must share a process "
            f"with {source.title}. {_REMEDY}{_or_tag('group:', source, result)}."
        )
    else:
        message = f"The plan did not foresee that {result.title} needs {name} from {source.title}. {_REMEDY}."
    place = (failure.cell, failure.line, failure.traceback) if failure else (None, None, "")
    return Failure("handover", message, *place, code=code, details=details)


def _library_behind(name: str, source: UpstreamResult, state: NamespaceState) -> str | None:
    """The library state that a missing name stands for, as an imported object that `source` changed does."""
    if is_library_state(name):
        return name
    is_imported = name in state.names and name not in state.writers
    return next((each for each in source.manifest.names if is_imported and each.startswith(LIBRARY)), None)


def _explain_absent_blob(
    result: UpstreamResult, failure: Failure, state: NamespaceState, upstream: UpstreamResults
) -> Failure | None:
    """The failure, with the step that made the blob, if the failure is for want of a blob."""
    makers = {blob: segment.part for segment in state.segments.values() for blob in segment.blobs}
    makers |= {move.table: move.part for move in state.moves.values() if move.table}
    blob = failure.details.get("blob")
    if failure.kind != "handover" or blob not in makers:
        return None
    source = upstream.results[makers[blob]]
    remedy = f"Tag it 'prev:{source.step}'." if source.kind == "step" else "Use that name openly there."
    found = f"It was made by {source.title}, whose output is not an input of {result.title}."
    return replace(failure, message=f"{failure.message} {found} {remedy}")
