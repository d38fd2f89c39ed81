"""The RPC methods that help to set a search up, and to keep what it found."""

import re

from kale_ext.analysis.parameter_edits import parameter_edit
from kale_ext.api.pipeline import Pipeline
from kale_ext.model.editing import Edit
from kale_ext.model.errors import InvalidNotebookError, UsageError
from kale_ext.server.methods.common import NotebookParams
from kale_ext.server.methods.sweep_messages import SearchCheck, ValueParams
from kale_ext.server.workspace import Workspace
from kale_ext.sweeps.metrics import folded
from kale_ext.sweeps.prepare import cautions, spec_of, typed
from kale_ext.sweeps.search.algorithms import search_for
from kale_ext.sweeps.search.samplers import NEEDS, check_algorithm, lacking

_LOGGED = re.compile(r"""\blog_metric\(\s*(?:name\s*=\s*)?["']([^"'\n]+)["']\s*,""")


def check_sweep(workspace: Workspace, params: NotebookParams) -> SearchCheck:
    """What stands in the way of the search in katib_metadata, and which algorithms are installed."""
    pipeline, algorithms = workspace.open(params), {name: lacking(name) for name in NEEDS}
    metrics = _metrics_of(pipeline)
    check = SearchCheck(
        problem=None, local_problem=None, notices=[], max_trials=None, algorithms=algorithms, metrics=metrics
    )
    try:
        spec = spec_of(pipeline)
        if spec.algorithm == "grid":  # It refuses a range with no step. The others would import Optuna.
            search_for(spec)
    except (UsageError, InvalidNotebookError) as error:
        check.problem = str(error)
        return check
    check.max_trials, check.notices = spec.max_trials, cautions(spec, pipeline.plan)
    try:
        check.notices += check_algorithm(spec)
    except UsageError as error:
        check.local_problem = str(error)
    return check


def set_parameters(workspace: Workspace, params: ValueParams) -> Edit:
    """The change that gives the notebook's parameters these values, such as a trial's."""
    pipeline = workspace.open(params)
    return parameter_edit(pipeline.document, typed(pipeline.plan, params.parameters))


def _metrics_of(pipeline: Pipeline) -> list[str]:
    cells = (cell for cell in pipeline.document.cells if cell.role != "skip")
    logged = (name for cell in cells for name in _LOGGED.findall(cell.source))
    names: dict[str, str] = {}
    for name in (*pipeline.plan.metrics, *logged):
        names.setdefault(folded(name), name)
    return list(names.values())
