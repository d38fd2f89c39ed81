"""The table of RPC methods. Dispatch, authorization and discovery all read it."""

from typing import Any

from kale_ext.server.method import Method
from kale_ext.server.methods import (
    cells,
    diagnosis,
    editing,
    exports,
    forms,
    history,
    katib,
    kubeflow,
    notebook,
    outputs,
    reports,
    restore,
    runs,
    sweeps,
    verify,
)
from kale_ext.server.methods.common import Params
from kale_ext.server.openrpc import describe_methods
from kale_ext.server.workspace import Workspace


def discover(workspace: Workspace, params: Params) -> dict[str, Any]:
    """The OpenRPC document of these methods."""
    return describe_methods(METHODS)


METHODS: dict[str, Method] = {
    "detect_dependencies": Method("read", notebook.detect_dependencies, in_analysis_process=True),
    "inspect_notebook": Method(
        "read", notebook.inspect_notebook, in_analysis_process=True, tells_more_with_execute=True
    ),
    "tag_cell": Method("read", editing.tag_cell, in_analysis_process=True),
    "fix_problem": Method("read", editing.fix_problem, in_analysis_process=True),
    "check_values": Method("read", forms.check_values, in_analysis_process=True),
    # As for compiling: it tells which files exist, hidden ones too.
    "check_settings": Method("write", forms.check_settings),
    "get_pipeline_metrics": Method("read", notebook.get_pipeline_metrics, in_analysis_process=True),
    "get_pipeline_parameters": Method("read", notebook.get_pipeline_parameters, in_analysis_process=True),
    "validate_notebook": Method("read", notebook.validate_notebook, in_analysis_process=True),
    "compile": Method("write", kubeflow.compile_notebook),
    "compile_notebook": Method("write", kubeflow.compile_notebook),
    "split": Method("write", notebook.split, in_analysis_process=True),
    "verify": Method("execute", verify.verify),
    "start_run": Method("execute", runs.start_run),
    "watch_run": Method("read", runs.watch_run),
    "get_cell_statuses": Method("read", cells.get_cell_statuses),
    "cancel_run": Method("execute", runs.cancel_run),
    "list_runs": Method("read", runs.list_runs),
    "label_run": Method("write", history.label_run),
    "delete_run": Method("write", history.delete_run),
    "get_step_log": Method("read", runs.get_step_log),
    "get_step_displays": Method("read", runs.get_step_displays),
    "watch_step_outputs": Method("read", outputs.watch_step_outputs),
    "watch_cell_outputs": Method("execute", outputs.watch_cell_outputs),
    "match_run_cells": Method("read", outputs.match_run_cells),
    "get_loading_code": Method("read", runs.get_loading_code),
    "plan_restore": Method("execute", restore.plan_restore),
    "set_hash_seed": Method("execute", restore.set_hash_seed),
    "preview_run": Method("execute", runs.preview_run),
    "compare_runs": Method("read", runs.compare_runs),
    "list_variables": Method("read", runs.list_variables),
    "export_variable": Method("execute", exports.export_variable),
    # The page embeds any image that the Markdown names, hidden ones too.
    "export_reader_report": Method("execute", exports.export_reader_report),
    "report": Method("read", reports.report),
    "get_report_page": Method("read", reports.get_report_page),
    "get_value_preview": Method("read", reports.get_value_preview),
    "get_lineage": Method("read", reports.get_lineage),
    "diagnose": Method("read", diagnosis.diagnose),
    "collect_evidence": Method("write", diagnosis.collect_evidence),
    "gc": Method("write", runs.free_space),
    "check_sweep": Method("read", sweeps.check_sweep),
    # Its answer tells whether a value is the secret that the sweep had.
    "check_resume": Method("execute", sweeps.check_resume),
    "sweep": Method("execute", sweeps.sweep),
    "start_sweep": Method("execute", sweeps.start_sweep),
    "watch_sweep": Method("read", sweeps.watch_sweep),
    "cancel_sweep": Method("execute", sweeps.cancel_sweep),
    "list_sweeps": Method("read", sweeps.list_sweeps),
    "get_trial_table": Method("read", sweeps.get_trial_table),
    "get_trial_series": Method("read", sweeps.get_trial_series),
    "get_trial_points": Method("read", sweeps.get_trial_points),
    "set_parameters": Method("read", sweeps.set_parameters),
    "submit": Method("execute", kubeflow.submit),
    "describe_server": Method("read", kubeflow.describe_server),
    "ping": Method("read", kubeflow.ping),
    "get_ui_host": Method("read", kubeflow.get_ui_host),
    "get_custom_links": Method("read", kubeflow.get_custom_links),
    "list_experiments": Method("read", kubeflow.list_experiments),
    "get_experiment": Method("read", kubeflow.get_experiment),
    "create_experiment": Method("execute", kubeflow.create_experiment),
    "upload_pipeline": Method("execute", kubeflow.upload_pipeline),
    "run_pipeline": Method("execute", kubeflow.run_pipeline),
    "get_run": Method("read", kubeflow.get_run),
    "list_cluster_runs": Method("read", kubeflow.list_cluster_runs),
    "cancel_cluster_run": Method("execute", kubeflow.cancel_cluster_run),
    "list_schedules": Method("read", kubeflow.list_schedules),
    "change_schedule": Method("execute", kubeflow.change_schedule),
    "submit_katib": Method("execute", katib.submit_katib),
    "create_katib_experiment": Method("execute", katib.create_katib_experiment),
    "list_katib_experiments": Method("read", katib.list_katib_experiments),
    "get_katib_sweep": Method("read", katib.get_katib_sweep),
    "get_katib_series": Method("read", katib.get_katib_series),
    "get_katib_points": Method("read", katib.get_katib_points),
    "stop_katib_experiment": Method("execute", katib.stop_katib_experiment),
    "delete_katib_experiment": Method("execute", katib.delete_katib_experiment),
    "rpc.discover": Method("read", discover),
}
