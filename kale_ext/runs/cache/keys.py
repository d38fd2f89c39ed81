"""Cache keys: what a part's result depends on, as far as that is known before the part runs."""

import re
from functools import cache
from pathlib import Path

from kale_ext.model.namespace_state import NamespaceState
from kale_ext.model.plan import Part
from kale_ext.model.process_variables import SETTINGS, THREADS
from kale_ext.model.resources import Allocation
from kale_ext.model.traces import variable_state
from kale_ext.runs.cache.imports import imports_of
from kale_ext.runs.cache.kernel_files import command_files, startup_files
from kale_ext.runs.request import RunRequest
from kale_ext.store.blobs import digest_of

REASONS = {
    "code": "its code changed",
    "settings": "a setting in the shared cells changed",
    "history": "IPython's history of the cells above it changed",
    "deletes": "the variables that it deletes changed",
    "clocks": "the notebook now makes another use of a clock reading that concerns it",
    "random": "the setting 'ordered_random' changed, or the name from which it then takes its seed",
    "threads": "its thread count or its devices changed",
    "tmpdir": "its tmpdir changed",
    "python": "the Python that runs it changed",
    "kernel": "the kernelspec's command or variables changed",
    "startup": "a startup or config file of IPython changed",
    "process": "the hash seed, time zone, locale or PYTHONPATH changed",
    "kale-ext": "kale-ext was updated",
    "job": "a step before it in its process changed",
}
"""For each aspect of a key, the reason to give when it differs."""

_PROCESS_ASPECTS = ("kale-ext", "settings", "threads")
READS_SOURCE = re.compile(r"getsource|linecache")
_IPYTHONS_NAME = re.compile(r"_\d+|_i\d*|_i{2,3}|__\w+__")


def digest(*facts: object) -> str:
    """A short hash of plain values."""
    return digest_of(repr(facts).encode(errors="replace"))[:16]


class CacheKeys:
    """Makes the cache keys of one run. A key has a digest for each aspect in `REASONS`."""

    def __init__(self, request: RunRequest, interpreter: str) -> None:
        plan, kernel, folder = request.plan, request.kernel, request.notebook.parent
        environment = kernel.environment()
        self._plan = plan
        self._environment = environment
        self._key = request.secrets.key
        self._hardware = sorted(
            item
            for item in environment.items()
            if THREADS.fullmatch(item[0]) or item[0] == "CUDA_VISIBLE_DEVICES"
        )
        variables = sorted({**kernel.variables, **kernel.wrapper_variables}.items())  # These may be secrets.
        self._run_aspects = {
            "python": digest(interpreter),
            "kernel": digest(
                (kernel.flags, kernel.program, kernel.wrapper, command_files(kernel, folder)),
                variables and (self._key, variables),
            ),
            "startup": digest(startup_files(kernel, folder)),
            "process": digest(sorted(i for i in environment.items() if SETTINGS.fullmatch(i[0]))),
        }
        self._settings = _settings_of(request)
        code_spans = [
            *(span for part in plan.parts for span in part.code_spans),
            *(r.span for r in plan.replayables),
        ]
        # Comments count where the notebook can look at them.
        shows_source = any(READS_SOURCE.search(span.source) for span in code_spans)
        self._shared_source = [r.span.source for r in plan.replayables] if shows_source else None

    def of(
        self, part: Part, state: NamespaceState, allocation: Allocation, previous_entry: str
    ) -> dict[str, str]:
        """The key of a part. `previous_entry` is that of the part before it in its process, if any."""
        source = None
        if self._shared_source is not None:
            source = (self._shared_source, [span.source for span in part.code_spans])
        settings = [each for position, each in self._settings if position < part.position]
        numbered = [name for name in part.saves if _IPYTHONS_NAME.fullmatch(name)]
        devices = sorted(item for item in self._plan.options_of(part).limits.items() if "gpu" in item[0])
        return {
            # First, as the first aspect that differs is the reason given, and an update may change any other.
            "kale-ext": _worker_version(),
            "code": digest(part.code, source, part.futures),
            "settings": digest(settings),
            "history": digest(
                part.inputs_above, numbered, numbered and [span.count for span in part.code_spans]
            ),
            "deletes": digest([name for name in part.deletes if name in state.names]),
            "clocks": part.clocks.digest,
            # Without that order, the part's id goes into its seed.
            "random": digest(self._plan.ordered_random or part.id),
            "threads": digest(allocation.threads, devices, self._hardware),
            "tmpdir": allocation.variables.get("TMPDIR", ""),
            **self._run_aspects,
            "job": previous_entry,
        }

    def of_statements(self, part: Part, allocation: Allocation) -> dict[str, str]:
        """The aspects that hold for any statement in a part. The worker adds what the statement reads."""
        key = self.of(part, NamespaceState(), allocation, "")
        return {aspect: key[aspect] for aspect in (*_PROCESS_ASPECTS, *self._run_aspects)}

    def variable(self, name: str) -> str:
        """The current value of an environment variable, as a keyed digest, since it may be a secret."""
        state = variable_state(name, self._environment)
        return digest(state and self._key, state)


def _settings_of(request: RunRequest) -> list[tuple[int, str]]:
    """The position and a digest of each statement that sets something up, other than an import.

    The digest covers all that the statement reads, as `lib.configure(k)` sets something else for another `k`.
    """
    replayables = request.plan.replayables
    segments = NamespaceState.of(replayables, request.stored_parameters).segments
    digests: dict[str, str] = {}
    for replayable in replayables:
        segment = segments[replayable.id]
        digests[replayable.id] = digest(segment.digest, [digests.get(needed) for needed in segment.needs])
    return [(r.position, digests[r.id]) for r in replayables if r.always_replay and not imports_of(r)]


@cache
def _worker_version() -> str:
    """A digest of the worker's source. A worker that has been mended may compute something else."""
    files = sorted((Path(__file__).parents[2] / "worker").rglob("*.py"))
    return digest([digest_of(path.read_bytes()) for path in files])
