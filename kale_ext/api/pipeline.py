"""`Pipeline`: the Python API, on which the command line and the server are built.

Features are imported by the methods that use them, so that a command loads only what it needs.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from kale_ext.analysis.autosplit.propose import propose
from kale_ext.api.past_runs import PastRuns
from kale_ext.api.run_options import takes_run_options
from kale_ext.engines.registry import engine_for, engine_for_preview, engine_for_sweep
from kale_ext.executors.base import has_machines
from kale_ext.masking.names import masked_parameter
from kale_ext.model.cache import Preview
from kale_ext.model.editing import Edit
from kale_ext.model.errors import UsageError
from kale_ext.model.run import Event, RunRecord
from kale_ext.notebook.edits.apply_proposal import with_proposal
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.saving import NotebookOutput
from kale_ext.notebook.settings import METADATA_KEY
from kale_ext.notebook.tags import tags_of
from kale_ext.runs.options import RunOptions
from kale_ext.runs.planned_notebook import PlannedNotebook
from kale_ext.runs.preflight import RunPreflight
from kale_ext.runs.run import Run
from kale_ext.store.location import writable_store_folder
from kale_ext.util.json_codec import encode

if TYPE_CHECKING:
    from kale_ext.kubeflow.client.client import Cluster
    from kale_ext.kubeflow.client.models import Submission
    from kale_ext.kubeflow.target import Target
    from kale_ext.model.restore import Restore
    from kale_ext.model.sweep import SweepRecord, Table
    from kale_ext.runs.backfill import Backfill
    from kale_ext.runs.debugging.session import DebugSession
    from kale_ext.sweeps.sweep import Sweep
    from kale_ext.verify.models import Verdict

Parameters = Mapping[str, Any]
"""Values for a notebook's parameters, by name."""


class Pipeline(PlannedNotebook, PastRuns):
    """A notebook as a pipeline. Get one with `Pipeline.open(path)`."""

    def describe(self) -> Json:
        """The steps, edges, diagnostics, parameters and metrics, as JSON data."""
        fields = ("steps", "edges", "diagnostics", "parameters", "metrics", "effect_edges")
        described = {name: encode(getattr(self.plan, name)) for name in fields}
        for parameter in described["parameters"]:
            parameter["default"] = masked_parameter(parameter["name"], parameter["default"])
        return described | {"places": encode(self.document.places)}

    @takes_run_options("run")
    def run(
        self,
        parameters: Parameters | None = None,
        *,
        on_event: Callable[[Event], None] | None = None,
        **options: Unpack[RunOptions],
    ) -> RunRecord:
        """Run the pipeline to its end, and return the record. A failed run is returned, not raised.

        `parameters` override the notebook's. `on_event` is called whenever the record changes.
        """
        return self.prepare(parameters, **options).execute(on_event)

    @takes_run_options("run")
    def prepare(self, parameters: Parameters | None = None, **options: Unpack[RunOptions]) -> Run:
        """A run that has been checked and not yet started. It has `execute(on_event)` and `cancel()`."""
        self.validate()
        engine = engine_for(options)
        return Run(self, self.request(parameters or {}, engine, options), engine.runner)

    @takes_run_options("run")
    def run_each(
        self,
        each: Mapping[str, Iterable[Any]],
        parameters: Parameters | None = None,
        *,
        on_event: Callable[[Event], None] | None = None,
        **options: Unpack[RunOptions],
    ) -> list[RunRecord]:
        """A backfill: one run for each value, as in `{"month": range(1, 13)}`. It goes on past a failed run.

        Several names make a run for each combination. `parameters` hold for all the runs.
        """
        return self.prepare_each(each, parameters, **options).execute(on_event)

    @takes_run_options("run")
    def prepare_each(
        self,
        each: Mapping[str, Iterable[Any]],
        parameters: Parameters | None = None,
        **options: Unpack[RunOptions],
    ) -> "Backfill":
        """As `run_each`, checked and not yet started. The result has `execute(on_event)` and `cancel()`."""
        from kale_ext.runs.backfill import Backfill

        self.validate()
        return Backfill(self, each, parameters or {}, engine_for(options), options)

    @takes_run_options("preview")
    def preview(self, parameters: Parameters | None = None, **options: Unpack[RunOptions]) -> Preview:
        """A dry run: which steps would run, why, and for how long."""
        self.validate()
        engine = engine_for_preview(options)
        request = self.request(parameters or {}, engine, options)
        with closing(engine.executor(request)) as executor:
            if not has_machines(executor):
                raise UsageError(
                    "A dry run asks a worker for its packages, and the cluster has no worker now. "
                    "A run waits for one."
                )
            return RunPreflight(request, executor).preview()

    def plan_restore(
        self, parameters: Parameters | None = None, *, cell: str | None = None, cache: bool = True
    ) -> "Restore":
        """How a new kernel gets the state after the cell with this id, by default the last. Nothing runs."""
        from kale_ext.runs.restore.plan import plan_restore

        notebook, values = self, dict(parameters or {})
        if cell and self.plan.has_errors:  # Unfinished code further down is no obstacle.
            notebook = self.down_to(cell)
            for below in {each.name for each in self.plan.parameters} - {
                each.name for each in notebook.plan.parameters
            }:
                values.pop(below, None)
        options: RunOptions = {"engine": "local", "cache": cache}
        engine = engine_for_preview(options)
        request = notebook.request(values, engine, options)
        with closing(engine.executor(request)) as executor:
            return plan_restore(notebook, request, RunPreflight(request, executor), cell)

    def prepare_debug(
        self,
        step: str | None = None,
        parameters: Parameters | None = None,
        *,
        run: str | bool | None = None,
        kernel: str | None = None,
        cache: bool = True,
    ) -> "DebugSession":
        """A step, by default the one that failed, ready to run in the debugger. The result has `execute()`.

        The step gets the parameters and the inputs of the run with the id `run`, by default the latest run if
        it failed. With `run=False` it gets those of no run. `parameters` win over the run's.
        """
        from kale_ext.runs.debugging.session import DebugSession

        options: RunOptions = {"engine": "local", "kernel": kernel, "cache": cache}
        return DebugSession(self, step, parameters or {}, run, engine_for_preview(options), options)

    @takes_run_options("run", without=("cache",), defaults_of="verify")
    def verify(
        self, *, tell: Callable[[str], None] = lambda stage: None, **options: Unpack[RunOptions]
    ) -> "Verdict":
        """Compare an uncached run with Run All in a real kernel. `tell` is called as each stage begins."""
        from kale_ext.verify.verify import verify

        options["cache"] = False
        self.validate()
        engine = engine_for(options)
        run = Run(self, self.request({}, engine, options), engine.runner, takes_run_lock=False)
        return verify(self.document, run, tell)

    @takes_run_options("sweep")
    def sweep(
        self,
        parameters: Parameters | None = None,
        *,
        resume: str | bool | None = None,
        seed: int | None = None,
        **options: Unpack[RunOptions],
    ) -> "SweepRecord":
        """Search for the best parameters, as `katib_metadata` says, and return the sweep's record.

        `parameters` hold for all trials. `resume` is a sweep's id, or False for a new sweep; by default an
        interrupted one goes on. `seed` makes the search repeatable.
        """
        return self.prepare_sweep(parameters, resume=resume, seed=seed, **options).execute()

    @takes_run_options("sweep")
    def prepare_sweep(
        self,
        parameters: Parameters | None = None,
        *,
        resume: str | bool | None = None,
        seed: int | None = None,
        **options: Unpack[RunOptions],
    ) -> "Sweep":
        """As `sweep`, checked and not yet started. The result has `execute(on_change)` and `cancel()`."""
        from kale_ext.sweeps.prepare import prepare_sweep

        return prepare_sweep(self, parameters or {}, engine_for_sweep(options), options, resume, seed)

    def sweep_points(self, sweep: str | None = None, trial: str | None = None) -> "Table":
        """Every point that a sweep's trials logged, or that one of them did. By default the latest sweep."""
        from kale_ext.sweeps import history

        return history.all_points(self.path, history.find_sweep(self.path, sweep), trial)

    def split(self) -> "Pipeline":
        """This pipeline with tags proposed for the cells that are in no step. No file is written."""
        tagged = with_proposal(self.content, propose(self.document))
        pipeline = Pipeline(self.path, tagged, self._overrides, self._confine)
        pipeline.is_from_file = self.is_from_file
        return pipeline

    def changes_from(self, content: Json) -> Edit | None:
        """The edit that gives the same cells in `content` this pipeline's tags and settings, if any."""
        if content is self.content:
            return None
        pairs = zip(content["cells"], self.content["cells"], strict=True)
        tags = {new["id"]: tags_of(new) for old, new in pairs if tags_of(old) != tags_of(new)}
        before, settings = (each["metadata"].get(METADATA_KEY) for each in (content, self.content))
        edit = Edit("Apply the suggested steps", tags, settings=None if settings == before else settings)
        return edit if edit.tags or edit.settings else None

    def save(self, path: Path | str, *, force: bool = False) -> None:
        """Write the notebook, with its tags. Only with `force` does it replace other work."""
        target = Path(os.path.abspath(path))
        NotebookOutput(target, self.path, "tagged", force, self.is_from_file).write(self.content)

    def package_directory(self, directory: Path | str | None = None) -> Path:
        """The folder that `compile` writes to."""
        folder = self.path.parent
        default = self.settings.output_path or writable_store_folder(folder)
        return Path(os.path.abspath(directory or folder / default))

    def compile(
        self,
        directory: Path | str | None = None,
        *,
        root: Path | None = None,
        force: bool = False,
        check_file: Callable[[str], None] = lambda name: None,
        cache: bool = True,
        kfp_version: str | None = None,
        target: "Target | None" = None,
    ) -> Json:
        """Write the Kubeflow Pipelines package and its script. No file outside `root` goes into it.

        `force` lets them replace files that kale-ext did not compile. `check_file` raises KaleError for a
        file, named from the notebook's folder, that the package must not carry. With `cache=False`, every
        run of the package runs every step. `kfp_version`, such as "2.16", lets the package use by default
        what that version of Kubeflow Pipelines has.
        `target` is for `submit`, which knows the server and the store.
        """
        from kale_ext.kubeflow.compile import compile_pipeline

        self.validate()
        directory = self.package_directory(directory)
        return compile_pipeline(
            self.path,
            self.plan_for_pods(),
            self.settings,
            directory,
            self.kernel_name,
            root,
            force,
            check_file,
            cache,
            kfp_version,
            target,
        )

    def cluster(
        self,
        host: str | None = None,
        *,
        timeout: float | None = None,
        store: str | None = None,
        root: Path | None = None,
    ) -> "Cluster":
        """A client for the Kubeflow server, with its runs, schedules and experiments.

        `timeout` is for each request, in seconds. `store` is the pipeline root as this machine reaches it.
        No file outside `root` is read.
        """
        from kale_ext.kubeflow.client.client import Cluster

        return Cluster(self.settings, host, timeout=timeout, store=store, root=root)

    def submit(
        self,
        parameters: Parameters | None = None,
        *,
        host: str | None = None,
        run: bool = True,
        cron: str | None = None,
        every: str | int | None = None,
        max_concurrency: int = 1,
        run_name: str | None = None,
        version_name: str | None = None,
        service_account: str | None = None,
        force: bool = False,
        cache: bool = True,
        store: str | None = None,
    ) -> "Submission":
        """Compile, upload, and start a run on Kubeflow.

        `run=False` only uploads. `cron` or `every` makes a schedule in place of one run, with at most
        `max_concurrency` runs at a time. `force` and `cache` are as for `compile`. The worker, code and files
        go to `store`: the pipeline root as this machine reaches it, or a folder on a volume.
        """
        from kale_ext.kubeflow.submit import submit

        self.validate()
        return submit(
            self.cluster(host, store=store),
            self.plan,
            lambda target: self.compile(force=force, cache=cache, target=target),
            parameters or {},
            run=run,
            cron=cron,
            every=every,
            max_concurrency=max_concurrency,
            run_name=run_name,
            version_name=version_name,
            service_account=service_account,
        )
