"""What the worker has only for local runs. A pod gets it left out, or gets a function's plain answer.

A pod's `Task` is never traced or held, has no statement cache, and saves every value whatever that costs.
"""

import re

LEFT_OUT = re.compile(
    r"kale_ext\.(?!util|masking|libraries|model|store|worker).*"
    r"|kale_ext\.store\.remote"
    r"|kale_ext\.worker\.(forkserver|statement_cache\.hooks|previews\.recording)"
    r"|kale_ext\.worker\.(tracing\.claimant|serialization\.legacy_names)"
)
"""The modules behind lazy imports that a pod never makes."""

_NOTHING = "pass"
_NEVER_CALLED = "raise NotImplementedError"

BODIES = {
    "PartRunner.warm_up": _NOTHING,
    "PartRunner._hooks_for": _NOTHING,
    "PartRunner._excerpts_for": "return lambda manifest: None",
    "DictUpdates.candidates": "return []",
    "DictUpdates.stand_in": _NOTHING,
    "DictUpdates.end_code": _NOTHING,
    "DictUpdates.to_save": "return {}",
    "DictUpdates.commit": _NOTHING,
    "SavingBudget.to_fingerprint": "return math.inf",
    "SavingBudget.to_save": "return math.inf",
    "LargeValues.rebound_globals": "return ()",
    "LargeValues.take": _NOTHING,
    "LargeValues.finish": _NOTHING,
    "note_environment": _NOTHING,
    "present_form_of": _NOTHING,
    "pass_on_to_spawned_helpers": _NOTHING,
    "OwnModuleUse.begin": _NOTHING,
    "OwnModuleUse.unused": "return set()",
    "Prefetchers.client_of": _NOTHING,
    "Prefetchers.add": _NEVER_CALLED,
    "Prefetchers.end": _NOTHING,
    "Windows.open": _NEVER_CALLED,
    "Windows.close": _NEVER_CALLED,
    "Gate.wait": _NEVER_CALLED,
    # Kubeflow caches no step that calls the user's own modules, so their clock readings may all count.
    "stopwatches_in": "return ModuleStopwatches(set(), set(), set(), set())",
}
"""By function or method, the statement that takes the place of its body."""

BODIES_IF_UNCACHED = BODIES | {
    "PartWatch.__init__": _NOTHING,
    "PartWatch.running": "yield",
    "PartWatch.check_result": _NOTHING,
    "PartWatch.timer": "return inner",
    "PartWatch.settle": _NOTHING,
    "CachedResults._doubts": _NEVER_CALLED,
    "CachedResults.first_stale": _NOTHING,
    "CachedResults.missing_volume": _NOTHING,
}
"""The same for a pipeline of which Kubeflow caches no task, and that so need not watch clocks and entropy."""
