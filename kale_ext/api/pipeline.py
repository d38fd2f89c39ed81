"""A notebook as a pipeline: the Python API, on which the command line and the server are built."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from kale_ext.analysis.autosplit.propose import propose
from kale_ext.analysis.includes.order import in_running_order
from kale_ext.analysis.includes.parameters import with_parameters_inherited
from kale_ext.analysis.parameters import check_overrides, literal
from kale_ext.analysis.planner import plan_of
from kale_ext.api.past_runs import PastRuns
from kale_ext.model.cache import Preview
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.editing import Edit
from kale_ext.model.errors import InvalidNotebookError, UsageError
from kale_ext.model.plan import Plan
from kale_ext.model.run import Event, RunRecord
from kale_ext.notebook.document import modules_in, read_document
from kale_ext.notebook.edits.apply_proposal import with_proposal
from kale_ext.notebook.file_formats import read_notebook
from kale_ext.notebook.includes.expand import Composer
from kale_ext.notebook.includes.path_checks import Confine
from kale_ext.notebook.normalize import Json, normalize, without_outputs
from kale_ext.notebook.saving import check_holds_outputs, check_writable, write_notebook
from kale_ext.notebook.settings import METADATA_KEY, read_settings
from kale_ext.notebook.tags import tags_of
from kale_ext.runs.options import ENGINES, RunOptions, executor_for, request_for
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.request import Runner, RunRequest
from kale_ext.runs.run import Run
from kale_ext.runs.scheduler.scheduler import Scheduler
from kale_ext.runs.snapshot import snapshot_for, source_digests
from kale_ext.store.location import home_to_write
from kale_ext.store.project import ProjectStore
from kale_ext.util.json_codec import encode
from kale_ext.verify.models import Verdict

if TYPE_CHECKING:
    from kale_ext.kubeflow.client.client import Cluster
    from kale_ext.kubeflow.client.models import Submission
    from kale_ext.model.sweep import SweepRecord
    from kale_ext.sweeps.sweep import Sweep

__all__ = ["ENGINES", "Pipeline"]

_PROPOSED = Diagnostic(
    "proposed-steps",
    "note",
    "The notebook has no step tags, so these steps are proposed from its headings and data flow.",
    "To keep and edit them, write them as tags: kale-ext split NOTEBOOK -o OUT.ipynb",
)


class Pipeline(PastRuns):
    def __init__(
        self, path: Path, content: Json, overrides: Mapping[str, Any], confine: Confine | None = None
    ) -> None:
        super().__init__(path)
        self._confine = confine or (lambda path: None)
        self.written = content
        """As given. `content` also has the proposed steps of a notebook that has none."""
        self._overrides = dict(overrides)
        self._read(content)
        if not any(cell.step for cell in self.document.cells) and (proposal := propose(self.document)).tags:
            self._read(with_proposal(content, proposal), _PROPOSED)

    def _read(self, content: Json, *notes: Diagnostic) -> None:
        self.content = content
        self.settings, faults = read_settings(content["metadata"], self._overrides, self.path.stem)
        self.document = read_document(content, self.settings, modules_in(self.path.parent), [*notes, *faults])
        if self.document.references:
            expanded = Composer(self.path, propose, self._confine).expand(self.document)
            self.document = in_running_order(with_parameters_inherited(expanded))

    @classmethod
    def open(
        cls,
        path: Path | str,
        *,
        content: Json | None = None,
        overrides: Mapping[str, Any] | None = None,
        confine: Confine | None = None,
    ) -> "Pipeline":
        """`content` stands in for the file, as for unsaved work. `overrides` replace settings.

        `confine` raises KaleError for a path that no `notebook:` cell may lead to.
        """
        path = Path(os.path.abspath(path))
        content = read_notebook(path) if content is None else normalize(content, path.name)
        return cls(path, content, overrides or {}, confine)

    @cached_property
    def plan(self) -> Plan:
        self._learned_dependencies = ProjectStore(self.path).learned_dependencies()
        return plan_of(self.document, self._learned_dependencies)

    def replan(self) -> None:
        """Take in what runs have learned since the plan was made."""
        if set(ProjectStore(self.path).learned_dependencies()) != set(self._learned_dependencies):
            del self.plan

    def describe(self) -> Json:
        """Steps, edges, diagnostics, parameters and metrics, as JSON data."""
        fields = ("steps", "edges", "diagnostics", "parameters", "metrics")
        described = {name: encode(getattr(self.plan, name)) for name in fields}
        return described | {"places": encode(self.document.places)}

    def cell_titles(self) -> dict[str, str]:
        """By id, as messages name the cells."""
        own = {cell["id"]: f"cell {number}" for number, cell in enumerate(self.content["cells"], 1)}
        return own | {key: f"{at.notebook}, cell {at.number}" for key, at in self.document.places.items()}

    def validate(self) -> None:
        if self.plan.has_errors:
            raise InvalidNotebookError(self.plan.diagnostics)

    def prepare(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        engine: str = "local",
        output: Path | str | None = None,
        **options: Unpack[RunOptions],
    ) -> Run:
        """A run that has been checked and not yet started."""
        request, values = self.request(parameters, engine, options)
        target = None if output is None else Path(os.path.abspath(output))
        if target:
            check_holds_outputs(target)
        return self.run_of(request, engine, lambda: self._engine(engine, request), values, target)

    def run_of(
        self,
        request: RunRequest,
        engine: str,
        make_engine: Callable[[], Runner],
        values: dict[str, Any],
        output: Path | None = None,
    ) -> Run:
        snapshot = snapshot_for(request, self.document, self.cell_titles())
        run = Run(request, engine, make_engine, values, without_outputs(self.content), output, snapshot)
        run.record.sources = source_digests(self.document, self.plan.steps)
        run.record.cells = [cell.id for cell in self.document.own_cells()]
        run.places = self.document.places
        return run

    def request(
        self, parameters: Mapping[str, Any] | None, engine: str, options: RunOptions
    ) -> tuple[RunRequest, dict[str, Any]]:
        """With the value of every parameter."""
        self.validate()
        overrides = check_overrides(self.plan, parameters or {})
        options = {**options, "kernel": options.get("kernel") or self._kernel_name()}
        literals = {name: literal(value) for name, value in overrides.items()}
        values = {parameter.name: parameter.default for parameter in self.plan.parameters} | overrides
        return request_for(self.path, self.plan, literals, engine, **options), values

    def preview(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        engine: str = "local",
        **options: Unpack[RunOptions],
    ) -> Preview:
        """A dry run: which steps would run, why, and for how long."""
        request, _ = self.request(parameters, engine, options)
        with closing(executor_for(engine, request)) as executor:
            return RunPreflight(request, executor).preview()

    def run(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        on_event: Callable[[Event], None] | None = None,
        **options: Any,
    ) -> RunRecord:
        """Run to the end, with the options of `prepare`. A failed run is returned, not raised."""
        return self.prepare(parameters, **options).execute(on_event)

    def prepare_sweep(self, parameters: Mapping[str, Any] | None = None, **options: Any) -> "Sweep":
        """The search in `katib_metadata`, checked and not yet started. `parameters` hold for all trials."""
        from kale_ext.sweeps.prepare import prepare_sweep

        return prepare_sweep(self, parameters or {}, **options)

    def sweep(self, parameters: Mapping[str, Any] | None = None, **options: Any) -> "SweepRecord":
        """Search to the end, with the options of `prepare_sweep`."""
        return self.prepare_sweep(parameters, **options).execute()

    def split(self) -> "Pipeline":
        """This pipeline with tags proposed for the cells that are in no step. No file is written."""
        tagged = with_proposal(self.content, propose(self.document))
        return Pipeline(self.path, tagged, self._overrides, self._confine)

    def changes_from(self, content: Json) -> Edit | None:
        """The tags and settings that this pipeline has, and that the same cells in `content` have not."""
        if content is self.content:
            return None
        pairs = zip(content["cells"], self.content["cells"], strict=True)
        tags = {new["id"]: tags_of(new) for old, new in pairs if tags_of(old) != tags_of(new)}
        before, settings = (each["metadata"].get(METADATA_KEY) for each in (content, self.content))
        edit = Edit("Apply the suggested steps", tags, settings=None if settings == before else settings)
        return edit if edit.tags or edit.settings else None

    def save(self, path: Path | str) -> None:
        """Write the notebook, with its tags."""
        check_writable(target := Path(os.path.abspath(path)))
        try:
            write_notebook(target, self.content)
        except OSError as error:
            raise UsageError(f"Cannot write {target}: {error.strerror}.") from None

    def verify(self, *, tell: Callable[[str], None] = lambda stage: None, **options: Any) -> Verdict:
        """Compare a run, with the options of `prepare`, against Run All in a real kernel."""
        from kale_ext.verify.verify import verify

        return verify(self.document, self.prepare(None, cache=False, **options), tell)

    def _kernel_name(self) -> str | None:
        kernelspec = self.content["metadata"].get("kernelspec")
        name = kernelspec.get("name") if isinstance(kernelspec, dict) else None
        return name if isinstance(name, str) else None

    def _engine(self, name: str, request: RunRequest) -> Runner:
        if name != "kfp-local":
            return Scheduler(request, executor_for(name, request))
        from kale_ext.kubeflow.compile import kfp_local_engine

        return kfp_local_engine(request, self.settings)

    def package_directory(self, directory: Path | str | None = None) -> Path:
        """Where `compile` writes."""
        folder = self.path.parent
        return Path(
            os.path.abspath(directory or folder / (self.settings.output_path or home_to_write(folder)))
        )

    def compile(self, directory: Path | str | None = None, *, root: Path | None = None) -> Json:
        """Write the Kubeflow Pipelines package and its script. No file outside `root` goes into it."""
        from kale_ext.kubeflow.compile import compile_pipeline

        self.validate()
        directory = self.package_directory(directory)
        return compile_pipeline(self.path, self.plan, self.settings, directory, self._kernel_name(), root)

    def cluster(self, host: str | None = None, **options: Any) -> "Cluster":
        """The Kubeflow server, with its runs, schedules and experiments."""
        from kale_ext.kubeflow.client.client import Cluster

        return Cluster(self.settings, host, **options)

    def submit(
        self, parameters: Mapping[str, Any] | None = None, *, host: str | None = None, **options: Any
    ) -> "Submission":
        """Compile, upload, and start a run or a schedule on Kubeflow."""
        from kale_ext.kubeflow.submit import submit

        self.validate()
        return submit(self.cluster(host), self.plan, self.compile, parameters or {}, **options)
