"""Works out which of the kernel's packages each job needs."""

import re
import sys
from collections.abc import Container, Iterable, Iterator

from kale_ext.kubeflow.bundle.job_code import JobCode, Snippet, is_import
from kale_ext.kubeflow.bundle.package_pins import KernelPackages
from kale_ext.libraries.known import known
from kale_ext.model.code_references import CodeReferences
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.plan import Part, Plan

# Importing a package that builds on one of these may register colour maps, formats or accessors with it.
_EXTENSIBLE = frozenset(
    {"matplotlib", "xarray", "pillow", "gym", "gymnasium", "h5py", "polars", "sqlalchemy", "plotly"}
)
_IN_EVERY_POD = frozenset({*sys.stdlib_module_names, "kale_ext", "__main__", "IPython", "ipykernel"})


class Requirements:
    """Maps the notebook's imports to *pins*: requirements for pip, with the versions that the kernel has."""

    def __init__(self, plan: Plan, code: JobCode, packages: KernelPackages) -> None:
        self._packages = packages
        self._first_imported = _first_imports(plan, code)
        self._plug_ins = _plug_ins(plan, code)
        self.of_replayables: dict[str, tuple[str, ...]] = {}
        """By id, the pins of each import statement in the shared cells that needs any."""
        for replayable in filter(is_import, plan.replayables):
            if pins := self.pins(code.replayables[replayable.id].references.imports):
                self.of_replayables[replayable.id] = tuple(sorted(pins))

    def pins(self, imports: Iterable[str]) -> set[str]:
        """The pins of the packages that supply these dotted paths."""
        return {pin for path in imports for pin in self._suppliers(path)}

    def _suppliers(self, path: str) -> Iterable[str]:
        return () if _top_level(path) in _IN_EVERY_POD else self._packages.package_index.suppliers(path)

    def of(
        self, part: Part, references: list[CodeReferences], own_modules: Container[str], upstream: set[str]
    ) -> set[str]:
        """The pins for what a part imports, and for the imports above it that may affect it.

        `own_modules` are the user's, and `upstream` are the pins of the jobs before the part's.
        """
        imports = (path for each in references for path in each.imports)
        pins = self.pins(path for path in imports if _top_level(path) not in own_modules)
        words = {word for each in references for word in (*each.attributes, *each.texts)}
        in_use = {_package_name(pin) for pin in (*pins, *upstream)}
        for path, position in self._first_imported.items():
            if position < part.position and _top_level(path) not in own_modules:
                suppliers = self._suppliers(path)
                # An unknown package may change, when it is imported, any package that it builds on.
                changeable = in_use & _EXTENSIBLE if known(_top_level(path)) else in_use
                extends = any(self._packages.requires[pin] & changeable for pin in suppliers)
                if extends or path in self._plug_ins or _top_level(path) in words:
                    pins.update(suppliers)
        return pins

    def missing(self, snippets: Iterable[Snippet], own_modules: Container[str]) -> Iterator[Diagnostic]:
        """One warning for each imported top-level module that no pod can install."""
        installed = {_top_level(module) for module in self._packages.package_index.modules}
        reported: set[str] = set()
        for snippet in snippets:
            for path in sorted(snippet.references.imports):
                top = _top_level(path)
                if top in reported or top in own_modules or top in _IN_EVERY_POD or path in installed:
                    continue
                if package := self._private_package(top):
                    message = f"'{top}' comes from {package}, which was not installed from an index"
                    remedy = "Put it in the image, or publish it on an index and install it from there."
                elif self._suppliers(path) or path in snippet.references.optional_imports or not top:
                    continue
                else:
                    message = f"'{top}' is not among the packages of the notebook's kernel"
                    remedy = "Install it in the kernel and compile again, or use an image that has it."
                reported.add(top)
                message += ", so no pod installs it."
                yield Diagnostic(
                    "package-missing", "warning", message, remedy, snippet.span.cell, snippet.line_of(top)
                )

    def _private_package(self, top: str) -> str | None:
        """The package that supplies this top-level module, if it came from a file or a folder."""
        private = self._packages.private.items()
        return next((package for module, package in private if _top_level(module) == top), None)


def _first_imports(plan: Plan, code: JobCode) -> dict[str, int]:
    """By dotted path, the position at which the notebook first imports it."""
    snippets = [(replayable.position, code.replayables[replayable.id]) for replayable in plan.replayables]
    snippets += [(part.position, snippet) for part in plan.parts for snippet in code.own_snippets(part)]
    positions: dict[str, int] = {}
    for position, snippet in sorted(snippets, key=lambda pair: pair[0]):
        for path in sorted(snippet.references.imports):
            positions.setdefault(path, position)
    return positions


def _plug_ins(plan: Plan, code: JobCode) -> set[str]:
    """The modules that a shared cell imports under a name that nothing uses, so for their side effects."""
    used = {name for snippet in code.all_snippets for name in snippet.references.names}
    shared = list(code.replayables.values())
    for part in plan.parts:
        if part.kind == "setup":
            shared += code.own_snippets(part)
    return {path for each in shared for path in each.references.bare_imports if _top_level(path) not in used}


def _top_level(path: str) -> str:
    return path.partition(".")[0]


def _package_name(pin: str) -> str:
    return re.split(r"[= ]", pin)[0]
