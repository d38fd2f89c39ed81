"""A notebook that has been read and analysed: where every run, sweep and package starts from."""

import os
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from kale_ext.analysis.autosplit.propose import propose
from kale_ext.analysis.includes.order import in_running_order
from kale_ext.analysis.includes.parameters import with_parameters_inherited
from kale_ext.analysis.parameters import check_overrides, known_values, literal
from kale_ext.analysis.planner import plan_of
from kale_ext.executors.kernel import find_kernel
from kale_ext.executors.startup_code import may_run_startup_code
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.errors import InvalidNotebookError, UsageError
from kale_ext.model.plan import Plan
from kale_ext.notebook.document import read_document
from kale_ext.notebook.edits.apply_proposal import with_proposal
from kale_ext.notebook.file_formats import read_notebook
from kale_ext.notebook.includes.expand import IncludeExpander
from kale_ext.notebook.includes.path_checks import PathCheck
from kale_ext.notebook.normalize import Json, normalize
from kale_ext.notebook.own_modules import own_modules
from kale_ext.notebook.settings import read_settings
from kale_ext.runs.engine import Engine
from kale_ext.runs.options import RunOptions, with_defaults
from kale_ext.runs.request import RunRequest
from kale_ext.store.project import ProjectStore
from kale_ext.store.run_lock import RunLock

_PROPOSED = Diagnostic(
    "proposed-steps",
    "note",
    "The notebook has no step tags, so these steps are proposed from its headings and data flow.",
    "To keep and edit them, write them as tags: kale-ext split NOTEBOOK -o OUT.ipynb",
)


class PlannedNotebook:
    """A notebook with its settings, its document and its plan.

    `Pipeline` adds the public operations. Features take this class, so that they need not import the API.
    """

    is_from_file = False
    """Whether the content was read from `path`, and not given in its place."""
    _notebook_key = ""

    def __init__(
        self, path: Path, content: Json, overrides: Mapping[str, Any], confine: PathCheck | None = None
    ) -> None:
        self.path = path
        self.original_content = content
        """The notebook's JSON as it was given. `content` also has the proposed tags of an untagged one."""
        self._confine = confine or (lambda path: None)
        self._overrides = dict(overrides)
        self._own_modules = own_modules(path.parent)
        self._read(content)
        if not any(cell.step for cell in self.document.cells):
            proposal = propose(self.document)
            if proposal.tags:
                self._read(with_proposal(content, proposal), _PROPOSED)

    def _read(self, content: Json, *notes: Diagnostic) -> None:
        self.content = content
        self.settings, faults = read_settings(content["metadata"], self._overrides, self.path.stem)
        self.document = read_document(content, self.settings, self._own_modules, [*notes, *faults])
        if self.document.references:
            expanded = IncludeExpander(self.path, propose, self._confine).expand(self.document)
            self.document = in_running_order(with_parameters_inherited(expanded))
        self._allow_for_startup_code(self.kernel_name)

    def _allow_for_startup_code(self, kernel_name: str | None) -> None:
        """Analyse the notebook for this kernel, whose startup code may bind names that no cell does."""
        has_startup_code = may_run_startup_code(kernel_name)
        if has_startup_code != self.document.has_startup_code:
            self.document = replace(self.document, has_startup_code=has_startup_code)
            vars(self).pop("plan", None)

    @classmethod
    def open(
        cls,
        path: Path | str,
        *,
        content: Json | None = None,
        overrides: Mapping[str, Any] | None = None,
        confine: PathCheck | None = None,
    ) -> Self:
        """Read a notebook.

        `content` is its JSON, used in place of the file, as for unsaved work. `overrides` replace settings.
        `confine` raises KaleError for a path that no `notebook:` cell may lead to.
        """
        path = Path(os.path.abspath(path))
        read = read_notebook(path) if content is None else normalize(content, path.name)
        opened = cls(path, read, overrides or {}, confine)
        opened.is_from_file = content is None
        return opened

    def project_store(self) -> ProjectStore:
        return ProjectStore(self.path, self._notebook_key)

    def with_fixed_history(self) -> Self:
        """A copy whose runs all go to the history that the file has now, even if it is renamed meanwhile."""
        fixed = copy(self)
        fixed._notebook_key = self.project_store().key
        return fixed

    @cached_property
    def plan(self) -> Plan:
        """The steps, edges, diagnostics, parameters and metrics that analysis finds."""
        self._learned = self.project_store().learned_dependencies()
        return plan_of(self.document, self._learned)

    def plan_for_pods(self) -> Plan:
        """The plan that is compiled, which also orders outside effects."""
        return plan_of(self.document, self.project_store().learned_dependencies(), for_pods=True)

    def drop_plan_if_stale(self) -> None:
        """Drop the plan if runs have learned dependencies since it was made."""
        if set(self.project_store().learned_dependencies()) != set(self._learned):
            del self.plan

    def down_to(self, cell: str) -> Self:
        """The notebook without the cells below the one with this id."""
        cells = self.original_content["cells"]
        end = next((number for number, each in enumerate(cells, 1) if each["id"] == cell), len(cells))
        return type(self)(
            self.path, {**self.original_content, "cells": cells[:end]}, self._overrides, self._confine
        )

    def validate(self) -> None:
        """Raise InvalidNotebookError if the notebook has errors."""
        if self.plan.has_errors:
            raise InvalidNotebookError(self.plan.diagnostics)

    @property
    def kernel_name(self) -> str | None:
        """The name of the kernelspec in the notebook's metadata."""
        kernelspec = self.content["metadata"].get("kernelspec")
        name = kernelspec.get("name") if isinstance(kernelspec, dict) else None
        return name if isinstance(name, str) else None

    def cell_titles(self) -> dict[str, str]:
        """What messages call each cell, such as "cell 3", by cell id."""
        own = {cell["id"]: f"cell {number}" for number, cell in enumerate(self.content["cells"], 1)}
        return own | {key: f"{at.notebook}, cell {at.number}" for key, at in self.document.places.items()}

    def request(self, parameters: Mapping[str, Any], engine: Engine, options: RunOptions) -> RunRequest:
        """Check the notebook, the parameters and the kernel, and return what the engine needs for a run."""
        options = with_defaults(options)
        self._allow_for_startup_code(options["kernel"] or self.kernel_name)
        self.validate()
        overrides = check_overrides(self.plan, parameters)
        if options["workers"] is not None and options["workers"] < 1:
            raise UsageError("At least one step must be allowed to run at a time.")
        kernel = find_kernel(options["kernel"] or self.kernel_name, self.path.parent)
        if engine.needs_worker_packages(options):
            kernel.check()
        key = self.project_store().key
        return RunRequest(
            notebook=self.path,
            pipeline_name=self.settings.pipeline_name,
            plan=self.plan_for_pods() if engine.uses_pods else self.plan,
            parameters={name: literal(value) for name, value in overrides.items()},
            values=known_values(self.plan.parameters, overrides),
            kernel=replace(kernel, run_locks=RunLock(self.path, key).for_steps()),
            options=options,
            notebook_key=key,
        )
