"""Lists what the worker of a stand-alone package goes without, as only other engines use it.

In a pod on a cluster, a `Task` is not `traced`, held or `sampled`, and has no claims, statement cache, moved
code or rules for saving. A function may be listed here only if it then is never called, always gives the same
answer, or only records what no pod reads. Nothing that finds a reason not to cache may be in `BODIES`.
"""

import re

LEFT_OUT = re.compile(
    r"kale_ext\.store\.remote"
    r"|kale_ext\.worker\.(forkserver|statement_cache\.hooks|previews\.recording)"
    r"|kale_ext\.worker\.(tracing\.claimant|serialization\.legacy_names|debugging\.session)"
)
"""The modules behind lazy imports that a pod never makes."""

_MARKED_LINE = re.compile(r"(?m)^.*  # Not in pods\n")
_PLAIN_IMPORTS = {
    "from kale_ext.util.xxh import": "from xxhash import",
    "from kale_ext.util.dependencies import dependency\n": "",
    'cloudpickle = dependency("cloudpickle")': "import cloudpickle",
    "from kale_ext.util.dependencies import dump_for_anyone": "from cloudpickle import dump",
    "dump_for_anyone(": "dump(",
}
"""A pod installs cloudpickle and xxhash, and so needs no private copies."""


def source_for_pods(source: str) -> str:
    """A module's source without the lines that end in the comment "Not in pods", and with plain imports."""
    for private, plain in _PLAIN_IMPORTS.items():
        source = source.replace(private, plain)
    return _MARKED_LINE.sub("", source)


_NOTHING = "pass"
_NEVER_CALLED = "raise NotImplementedError"


def _in(module: str, body: str, *functions: str) -> dict[str, str]:
    return {f"kale_ext.worker.{module}.{function}": body for function in functions}


BODIES = {
    # Processes that start ahead of time, the statement cache, and profiles
    **_in("part_runner", _NEVER_CALLED, "PartRunner.warm_up", "PartRunner._enable_sampling"),
    **_in("part_runner", _NOTHING, "PartRunner._hooks_for", "PartRunner._record_end_values"),
    **_in("part_runner", "return lambda manifest: None", "PartRunner._excerpts_for"),
    **_in("outputs", _NEVER_CALLED, "Outputs.position", "Outputs.since", "Outputs.repeat"),
    **_in("tracing.prefetcher_calls", _NOTHING, "Prefetchers.client_of", "Prefetchers.end"),
    **_in("tracing.prefetcher_calls", _NEVER_CALLED, "Prefetchers.add"),
    **_in("tracing.windows", _NEVER_CALLED, "Windows.open", "Windows.close"),
    **_in("tracing.tracer", _NEVER_CALLED, "Tracer.repeat", "Tracer._complete_window"),
    **_in("tracing.recorder", _NEVER_CALLED, "Recorder.repeat"),
    **_in("tracing.tracer", "return {}", "Tracer.take_recent_files"),
    **_in("tracing.recorder", _NOTHING, "Recorder._note_recent"),
    **_in("statement_timer", "return {}", "_limit_files"),
    # Following a log from another process
    **_in("secret_watch", _NOTHING, "SecretWatch._publish"),
    "kale_ext.masking.secrets.Secrets.needles": _NEVER_CALLED,
    # Parts that are held
    **_in("tracing.gate", _NEVER_CALLED, "Gate.wait"),
    **_in("tracing.recorder", _NEVER_CALLED, "Recorder._wait_for_other_trial"),
    **_in("tracing.tracer", _NEVER_CALLED, "Tracer.own_timers"),
    # Values that are not saved, or not whole
    **_in("dict_updates", "return []", "DictUpdates.candidates"),
    **_in("dict_updates", "return {}", "DictUpdates.to_save"),
    **_in("dict_updates", _NOTHING, "DictUpdates.stand_in", "DictUpdates.end_code", "DictUpdates.commit"),
    **_in(
        "serialization.saving_budget",
        "return math.inf",
        "SavingBudget.to_fingerprint",
        "SavingBudget.to_save",
    ),
    **_in("serialization.segment_table", _NEVER_CALLED, "SegmentTable.cost_of"),
    **_in("serialization.large_values", "return ()", "LargeValues.rebound_globals"),
    **_in("serialization.large_values", _NOTHING, "LargeValues.take", "LargeValues.finish"),
    **_in("serialization.large_values", _NOTHING, "note_environment"),
    # What keeps a result in the local cache after an edit or an install. Kubeflow's key has code and pins.
    **_in("serialization.moved_code", _NOTHING, "present_form_of"),
    **_in("tracing.module_use", _NOTHING, "OwnModuleUse.begin"),
    **_in("tracing.module_use", "return set()", "OwnModuleUse.unused"),
    **_in("tracing.system_calls", _NOTHING, "SystemCalls._note_name"),
    **_in("tracing.library_reads", _NOTHING, "LibraryReads.add_installed"),
    "kale_ext.util.module_source.module_source": _NOTHING,
    "kale_ext.util.installed_files.packed_state": _NEVER_CALLED,
    "kale_ext.util.installed_files.modules_in": "return set()",
}
"""By the dotted name of a function or method, the statement that takes the place of its body."""

BODIES_IF_UNCACHED = {
    **BODIES,
    **_in("nondeterminism.part_watch", _NOTHING, "PartWatch.__init__", "PartWatch.check_result"),
    **_in("nondeterminism.part_watch", _NOTHING, "PartWatch.settle"),
    **_in("nondeterminism.part_watch", "yield", "PartWatch.running"),
    **_in("nondeterminism.part_watch", "return inner", "PartWatch.timer"),
    **_in("tracing.sqlite_calls", "return True", "SqliteCalls._watch_clock"),
    **_in("tracing.recorder", _NOTHING, "Recorder.mark_unrepeatable"),
    **_in("pod.cached_results", _NOTHING, "CachedResults.origin_of", "CachedResults.first_stale"),
    **_in("pod.cached_results", _NOTHING, "CachedResults.missing_volume"),
}
"""The same for a pipeline of which Kubeflow caches no task, and that so need not watch clocks and entropy."""
