"""Decides whether a use of the clock or of entropy counts, by the code that made it."""

import dis
import re
import sys
from collections.abc import Callable, Container, Iterator
from enum import Enum, auto
from functools import cache, partial
from io import StringIO
from types import FrameType

from kale_ext.libraries import nondeterminism as tables
from kale_ext.libraries.known import known
from kale_ext.model.manifest import GENERATOR
from kale_ext.model.traces import Finding
from kale_ext.worker.cell_filenames import cell_of
from kale_ext.worker.nondeterminism.generator_objects import LibraryGenerators, NumpyEntropy
from kale_ext.worker.nondeterminism.kept_logs import records_stay_in_memory
from kale_ext.worker.nondeterminism.module_clocks import OwnModules
from kale_ext.worker.nondeterminism.wrappers import Kind, Wrappers
from kale_ext.worker.process_state.rng import Generators
from kale_ext.worker.tracing.audit_hook import listen
from kale_ext.worker.tracing.imports import Imports
from kale_ext.worker.tracing.status import Activity

_NOTEBOOK = ("__main__", "__mp_main__")
_CALL_WITH_STARS = dis.opmap["CALL_FUNCTION_EX"]
_UNPICKLED_CODE = "<dynamic-code>"
"""The file name that cloudpickle gives to the notebook's functions."""
_MAX_UNDECIDED = 100
_SEED_CALLS = {"random": "random.seed(0)", "numpy": "np.random.seed(0)", "torch": "torch.manual_seed(0)"}


FINDINGS: dict[Kind, Finding] = {
    "clock": Finding("keeps a reading of the clock"),
    "date": Finding(""),
    "entropy": Finding("makes a fresh identifier or random bytes"),
    "generator": Finding(
        "draws from an unseeded generator", "give it a seed, such as default_rng(0), Random(0) or seed=0"
    ),
    "machine": Finding("reads the state of the machine"),
    "process": Finding("reads the id of its process"),
}


class _Role(Enum):
    """What a module does with what it reads."""

    PRIVATE = auto()
    CALLS_FOR_OTHERS = auto()
    PASSES_ON = auto()
    DATE_ONLY = auto()
    COUNTS = auto()


@cache
def _role(module: str, kind: Kind) -> _Role:
    """The role that the tables give to a module, or else to the nearest package above it."""
    private = tables.PRIVATE_CLOCKS if kind in ("clock", "date") else tables.PRIVATE_ENTROPY
    if kind == "machine" and module not in tables.PASSES_ON | sys.stdlib_module_names and "." not in module:
        return _Role.PRIVATE if known(module) else _Role.COUNTS  # It decides how to do its work.
    if kind == "process":
        return _Role.PRIVATE  # Libraries only want to know whether they have been forked.
    if module in private:
        return _Role.CALLS_FOR_OTHERS if module in tables.CALLS_FOR_OTHERS else _Role.PRIVATE
    if module in tables.DATE_ONLY:
        return _Role.DATE_ONLY
    if module in tables.PASSES_ON or module in sys.stdlib_module_names:
        return _Role.PASSES_ON
    return _role(module.rpartition(".")[0], kind) if "." in module else _Role.COUNTS


@cache
def _is_stopwatch(module: str, function: str) -> bool:
    return re.search(tables.STOPWATCH_NAMES, f"{module}.{function}") is not None


class Watch:
    """Calls `report` for each use that counts, but once only for as long as `serial` gives the same."""

    def __init__(
        self,
        imports: Imports,
        generators: Generators,
        report: Callable[[Finding], None],
        serial: Callable[[], object],
    ) -> None:
        self.report = report
        self.serial = serial
        self.generators = generators
        self.own_modules = OwnModules(imports)
        self.wrappers = Wrappers(self._note)
        self.is_in_code = False
        """Whether the notebook's code runs. If not, only the import of an own module is of interest."""
        self.printed: Container[tuple[str | None, int]] = ()
        """The cell and line of each statement whose clock readings are only printed."""
        self.timed_modules: tuple[str, ...] = ()
        """See `ClockUse.timed_modules`."""
        self.has_started_stopwatch = False
        """Whether a module has kept a reading from which it may time the notebook's code."""
        self.has_started_logged_stopwatch = False
        """The same for a reading that is only logged."""
        self._imports = imports
        self._reported: dict[tuple[str, str], object] = {}
        """The serial with which each reason and remedy was last reported."""
        self._undecided: dict[object, tuple[Finding, list[tuple[str, int]]]] = {}
        self._watches_numpy = False
        self._has_library_finding = False
        self._library_generators = LibraryGenerators(imports)

    def install(self) -> None:
        self._library_generators.install()
        self.wrappers.install()
        listen(["open"], self._on_open)
        self.generators.on_unseeded = self._note_draw
        self._imports.before_library.append(self.settle)
        self._imports.after_library.append(self._after_import)
        self._after_import()

    def begin_code(self) -> None:
        """Call this just before a part's code."""
        self.is_in_code = True
        self.has_started_stopwatch = self.has_started_logged_stopwatch = self._has_library_finding = False

    def settle(self) -> None:
        """Report what can only be found afterwards: unseeded draws, and numpy's unseeded generators."""
        for key in list(self._undecided):
            if undecided := self._undecided.pop(key, None):
                self._count(*undecided)
        if self.is_in_code:
            self.generators.report_unseeded_draws()
        for package in self._library_generators.take_drawn():
            self.tell(Finding(f"draws from the unseeded generator of {package}", f"give {package} a seed"))

    def tell(self, finding: Finding) -> None:
        """Report a finding, unless its like has been."""
        if self.is_in_code and self._reported.get(finding[:2], self) != (serial := self.serial()):
            self._reported[finding[:2]] = serial
            self.report(finding)

    def note_native_use(self, reason: str) -> None:
        """Report what native code is about to do for its caller, such as a query that draws numbers."""
        if self._imports.status.activity() < Activity.IMPORTING and not self._is_repeated(Finding(reason)):
            frame = sys._getframe()
            self._count(Finding(reason)._replace(place=self._place(frame)), self._importing(frame))

    def _after_import(self) -> None:
        if self.is_in_code:
            self.generators.report_unseeded_draws(is_noise=True)
        self._library_generators.take_drawn()
        self.wrappers.watch_new_modules()
        if not self._watches_numpy and (module := sys.modules.get("numpy.random.bit_generator")):
            self._watches_numpy = True
            vars(module)["randbits"] = self._wrap_numpy_entropy(vars(module)["randbits"])

    def _note_draw(self, generator: str) -> None:
        name = generator.removeprefix(GENERATOR)
        remedy = f"call {_SEED_CALLS[name]} above it, or give the call a seed such as random_state=0"
        if name == "random" and self._has_library_finding:
            remedy = (
                ""  # Such a library draws its names and ids, and a seed would not let the code be reused.
            )
        self.tell(Finding(f"draws from the unseeded generator of {name}", remedy))

    def _note(self, kind: Kind, depth: int = 1) -> None:
        """`depth` is how many of our frames there are between this one and the caller's."""
        may_start = kind == "clock" and not self.has_started_stopwatch
        if not may_start and self._is_repeated(FINDINGS[kind]):
            return
        frame = sys._getframe(depth).f_back  # None if native code calls in a thread of its own
        if frame and (found := self._judge(kind, frame)) and not self._is_repeated(found[0]):
            finding, caller = found
            self._count(finding._replace(place=self._place(caller)), self._importing(caller))

    def _on_open(self, event: str, arguments: tuple[object, ...]) -> None:
        if self.is_in_code and isinstance(arguments[0], str) and arguments[0].startswith("/proc/"):
            caller = sys._getframe(2)  # IPython has an `open` of its own.
            self._note("machine", depth=3 if caller.f_code.co_name == "_modified_open" else 2)

    def _is_repeated(self, finding: Finding) -> bool:
        return self.is_in_code and self._reported.get(finding[:2], self) == self.serial()

    def _count(self, finding: Finding, importing: list[tuple[str, int]]) -> None:
        if not self.is_in_code:  # What a part's own import makes is handed on with its values.
            self.own_modules.at_import |= dict.fromkeys(importing, finding)
        self.tell(finding)

    def _judge(self, kind: Kind, frame: FrameType) -> tuple[Finding, FrameType] | None:
        """What a call from this frame amounts to, and the frame that gets its result. None if nothing."""
        while True:
            module = str(frame.f_globals.get("__name__", "__main__"))
            is_user = module in _NOTEBOOK or self._imports.is_own(module)
            role = _Role.COUNTS if is_user else _role(module, kind)
            if role is not _Role.PASSES_ON or not frame.f_back:
                break
            frame = frame.f_back
        if kind == "clock" and (
            module.startswith(self.timed_modules)
            or (module == "logging" and records_stay_in_memory(self._imports.is_own))
        ):
            role = _Role.COUNTS
        if role is _Role.PRIVATE or (
            role is _Role.CALLS_FOR_OTHERS and frame.f_code.co_code[frame.f_lasti] != _CALL_WITH_STARS
        ):
            return None
        if is_user and kind == "clock" and self._is_printed(module, frame):
            return None
        if self._imports.status.activity() >= Activity.IMPORTING:
            return None
        finding = FINDINGS["date" if role is _Role.DATE_ONLY else kind]
        if finding.reason and not is_user:
            self._has_library_finding = True
            self.has_started_stopwatch |= kind == "clock" and _is_stopwatch(module, frame.f_code.co_qualname)
            finding = finding._replace(reason=f"{finding.reason} through {module.partition('.')[0]}")
        return finding, frame

    def _is_printed(self, module: str, frame: FrameType) -> bool:
        if isinstance(sys.stdout, StringIO):
            return False  # What is printed now is kept, as under `%%capture`.
        code, line = frame.f_code, frame.f_lineno
        if module not in _NOTEBOOK:
            lines = self.own_modules.stopwatches(code.co_filename)
            with_logs = self.own_modules.stopwatches(code.co_filename, logs_are_kept=True)
            self.has_started_stopwatch |= line in lines.starting
            self.has_started_logged_stopwatch |= line in with_logs.starting
            return line in lines.printed
        if code.co_filename == _UNPICKLED_CODE:
            return (f"def {code.co_name}", line - code.co_firstlineno) in self.printed
        return (_cell_of(code.co_filename), line) in self.printed

    def _place(self, innermost: FrameType) -> str:
        for frame in _frames_from(innermost):
            if (cell := cell_of(frame.f_code.co_filename)) is not None:
                return f"<cell {cell}>, line {frame.f_lineno}"
            if self._imports.is_own(module := str(frame.f_globals.get("__name__"))):
                return f"the module {module}, line {frame.f_lineno}"
        return ""

    def _importing(self, innermost: FrameType) -> list[tuple[str, int]]:
        """The own module whose import has led to a frame, if any, with its line."""
        for frame in _frames_from(innermost):
            module = str(frame.f_globals.get("__name__"))
            if frame.f_code.co_name == "<module>" and self._imports.is_own(module):
                return [(module, frame.f_lineno)]
        return []

    def _wrap_numpy_entropy(self, randbits: Callable[[int], int]) -> Callable[[int], int]:
        def watched(count: int) -> int:
            frame = sys._getframe(1)
            found = self._judge("generator", frame)
            if not found or self._is_repeated(found[0]):
                return randbits(count)
            if len(self._undecided) > _MAX_UNDECIDED:
                self.settle()
            entropy, key = NumpyEntropy(randbits(count)), object()
            self._undecided[key] = found[0]._replace(place=self._place(frame)), self._importing(frame)
            entropy.call = id(frame), frame.f_lasti
            entropy.on_dropped = partial(self._undecided.pop, key, None)
            return entropy

        return watched


_cell_of = cache(cell_of)


def _frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
