"""Which of the kernel's packages each job needs."""

import re
import sys
from collections.abc import Container, Iterable, Iterator

from kale_ext.kubeflow.bundle.job_code import JobCode, Snippet, is_import
from kale_ext.kubeflow.bundle.kernel_packages import KernelPackages
from kale_ext.model.code_references import CodeReferences
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.plan import Part, Plan

# Importing a package that builds on one of these may register colour maps, formats or accessors with it.
_TAKE_REGISTRATIONS = frozenset(
    {"matplotlib", "xarray", "pillow", "gym", "gymnasium", "h5py", "polars", "sqlalchemy", "plotly"}
)
_IN_EVERY_POD = frozenset({*sys.stdlib_module_names, "kale_ext", "__main__", "IPython"})


class Requirements:
    def __init__(self, plan: Plan, code: JobCode, environment: KernelPackages) -> None:
        self._environment = environment
        used = {name for snippet in code.everything for name in snippet.references.names}
        self._imported: dict[str, int] = {}
        """Each import, with the position from which it holds."""
        snippets = [(r.position, code.replayables[r.id]) for r in plan.replayables]
        snippets += [(part.position, snippet) for part in plan.parts for snippet in code.own(part)]
        for position, snippet in sorted(snippets, key=lambda pair: pair[0]):
            for path in sorted(snippet.references.imports):
                self._imported.setdefault(path, position)
        shared = [
            *code.replayables.values(),
            *(s for p in plan.parts if p.kind == "setup" for s in code.own(p)),
        ]
        self._plug_ins = {
            p for snippet in shared for p in snippet.references.bare_imports if _top(p) not in used
        }
        """Imported in a shared cell under a name that nothing uses, and so for what importing does."""
        self.of_replayables = {
            replayable.id: pins
            for replayable in filter(is_import, plan.replayables)
            if (pins := tuple(sorted(self.pins(code.replayables[replayable.id].references.imports))))
        }

    def pins(self, imports: Iterable[str]) -> set[str]:
        return {pin for path in imports for pin in self._suppliers(path)}

    def _suppliers(self, path: str) -> Iterable[str]:
        return () if _top(path) in _IN_EVERY_POD else self._environment.package_index.suppliers(path)

    def of(
        self, part: Part, references: list[CodeReferences], own: Container[str], inherited: set[str]
    ) -> set[str]:
        """`own` are the user's modules, and `inherited` is what the jobs before it have."""
        pins = self.pins(path for each in references for path in each.imports if _top(path) not in own)
        words = {word for each in references for word in (*each.attributes, *each.texts)}
        hosts = {_name(pin) for pin in (*pins, *inherited)} & _TAKE_REGISTRATIONS
        for path, position in self._imported.items():
            if position < part.position and _top(path) not in own:
                suppliers = self._suppliers(path)
                extends = any(self._environment.requires[pin] & hosts for pin in suppliers)
                if extends or path in self._plug_ins or _top(path) in words:
                    pins.update(suppliers)
        return pins

    def faults(self, snippets: Iterable[Snippet], own: Container[str]) -> Iterator[Diagnostic]:
        environment, told = self._environment, set[str]()
        for snippet in snippets:
            references = snippet.references
            for path in sorted(references.imports):
                top = _top(path)
                is_known = any(_top(module) == top for module in environment.package_index.modules)
                if top in told or top in own or top in _IN_EVERY_POD or (is_known and path == top):
                    continue
                if package := next((n for m, n in environment.private.items() if _top(m) == top), None):
                    message = f"'{top}' comes from {package}, which was not installed from an index"
                    remedy = "Put it in the image, or publish it on an index and install it from there."
                elif self._suppliers(path) or path in references.optional_imports or not top:
                    continue
                else:
                    message = f"'{top}' is not among the packages of the notebook's kernel"
                    remedy = "Install it in the kernel and compile again, or use an image that has it."
                told.add(top)
                place = snippet.span.cell, snippet.line_of(top)
                yield Diagnostic(
                    "package-missing", "warning", f"{message}, so no pod installs it.", remedy, *place
                )


def _top(path: str) -> str:
    return path.partition(".")[0]


def _name(pin: str) -> str:
    return re.split(r"[= ]", pin)[0]
