"""Everything that an engine needs to know to run a notebook once."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kale_ext.executors.kernel import Kernel
from kale_ext.masking.secrets import Secrets
from kale_ext.masking.sources import variables_named_in
from kale_ext.model.plan import Plan, parameter_literals, stored_parameters
from kale_ext.model.resources import ResourceOptions
from kale_ext.runs.options import RunOptions
from kale_ext.store.project import ProjectStore
from kale_ext.store.trust.signing import digest_key


@dataclass(frozen=True)
class RunRequest:
    """A plan, with the parameters and options of one run."""

    notebook: Path
    pipeline_name: str
    plan: Plan
    parameters: dict[str, str]
    """The parameters that the run overrides, as Python literals."""
    values: dict[str, Any]
    """The value of every parameter, overridden or not, but for the computed defaults."""
    kernel: Kernel
    options: RunOptions
    """With every default filled in."""
    notebook_key: str = ""
    """The key of the notebook's history. It holds even if the notebook is renamed while the run goes on."""
    reusable_runs: frozenset[str] = frozenset()
    """With the cache off, the runs whose steps are reused all the same: the earlier ones of a backfill."""

    def project_store(self) -> ProjectStore:
        return ProjectStore(self.notebook, self.notebook_key)

    @cached_property
    def secrets(self) -> Secrets:
        """The secrets that can be known before any code runs. A worker learns of more."""
        plan = self.plan
        secrets = Secrets(self.notebook.parent, self.kernel.environment(), digest_key())
        secrets.add_surroundings(plan.secret_variables())
        secrets.add_parameters(parameter_literals(plan.replayables, self.parameters))
        code = "\n".join(span.source for part in plan.parts for span in part.code_spans)
        for name in sorted(variables_named_in(code) & secrets.environment.keys()):
            secrets.add_variable(name, is_used=True)
        return secrets

    @cached_property
    def stored_parameters(self) -> dict[str, str]:
        """`parameters` for a namespace state, whose digests end up in manifests and cache entries."""
        return stored_parameters(self.plan.replayables, self.parameters, self.secrets.digest)

    @property
    def uses_cache(self) -> bool:
        """Whether earlier results may be used. A sampled run uses none, as they have no samples."""
        return self.options["cache"] and not self.options["sample"]

    @property
    def has_main_line(self) -> bool:
        """Whether the parts run one after another in one process, but for those that run ahead."""
        return self.options["engine"] == "local" and not self.options["isolated"]

    @property
    def store(self) -> str | None:
        """The folder or URL for the run's values, if that is not `.kale/`."""
        location = self.options["store"]
        return str(location) if location else None

    @property
    def resources(self) -> ResourceOptions:
        given = (
            self.options["resources"],
            self.options["default_resources"],
            self.options["resource_scopes"],
        )
        budget, defaults, scopes = (
            {name: str(value) for name, value in (each or {}).items()} for each in given
        )
        return ResourceOptions(budget, defaults, scopes)
