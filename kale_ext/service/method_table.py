"""The table of RPC methods. Dispatch, authorization and discovery all read it."""

from typing import Any

from kale_ext.service import (
    cluster_methods,
    diagnosis_methods,
    editing_methods,
    katib_methods,
    notebook_methods,
    report_methods,
    run_methods,
    search_methods,
    sweep_methods,
)
from kale_ext.service.messages import Params
from kale_ext.service.method import Method
from kale_ext.service.openrpc import describe_methods
from kale_ext.service.workspace import Workspace


def discover(workspace: Workspace, params: Params) -> dict[str, Any]:
    """The OpenRPC document of these methods."""
    return describe_methods(METHODS)


METHODS: dict[str, Method] = {
    "detect_dependencies": Method("read", notebook_methods.detect_dependencies, apart=True),
    "inspect_notebook": Method("read", notebook_methods.inspect_notebook, apart=True),
    "tag_cell": Method("read", editing_methods.tag_cell, apart=True),
    "fix_problem": Method("read", editing_methods.fix_problem, apart=True),
    "get_pipeline_metrics": Method("read", notebook_methods.get_pipeline_metrics, apart=True),
    "get_pipeline_parameters": Method("read", notebook_methods.get_pipeline_parameters, apart=True),
    "validate_notebook": Method("read", notebook_methods.validate_notebook, apart=True),
    "compile": Method("write", notebook_methods.compile_notebook),
    "compile_notebook": Method("write", notebook_methods.compile_notebook),
    "split": Method("write", notebook_methods.split, apart=True),
    "verify": Method("execute", notebook_methods.verify),
    "start_run": Method("execute", run_methods.start_run),
    "watch_run": Method("read", run_methods.watch_run),
    "cancel_run": Method("execute", run_methods.cancel_run),
    "list_runs": Method("read", run_methods.list_runs),
    "get_step_log": Method("read", run_methods.get_step_log),
    "get_step_displays": Method("read", run_methods.get_step_displays),
    "get_loading_code": Method("read", run_methods.get_loading_code),
    "preview_run": Method("execute", run_methods.preview_run),
    "compare_runs": Method("read", run_methods.compare_runs),
    "list_variables": Method("read", run_methods.list_variables),
    "report": Method("read", report_methods.report),
    "get_report_page": Method("read", report_methods.get_report_page),
    "get_lineage": Method("read", report_methods.get_lineage),
    "diagnose": Method("read", diagnosis_methods.diagnose),
    "collect_evidence": Method("write", diagnosis_methods.collect_evidence),
    "gc": Method("write", run_methods.free_space),
    "check_sweep": Method("read", search_methods.check_sweep),
    "sweep": Method("execute", sweep_methods.sweep),
    "start_sweep": Method("execute", sweep_methods.start_sweep),
    "watch_sweep": Method("read", sweep_methods.watch_sweep),
    "cancel_sweep": Method("execute", sweep_methods.cancel_sweep),
    "list_sweeps": Method("read", sweep_methods.list_sweeps),
    "get_trial_table": Method("read", sweep_methods.get_trial_table),
    "get_trial_series": Method("read", sweep_methods.get_trial_series),
    "set_parameters": Method("read", search_methods.set_parameters),
    "submit": Method("execute", cluster_methods.submit),
    "describe_server": Method("read", cluster_methods.describe_server),
    "ping": Method("read", cluster_methods.ping),
    "get_ui_host": Method("read", cluster_methods.get_ui_host),
    "get_custom_links": Method("read", cluster_methods.get_custom_links),
    "list_experiments": Method("read", cluster_methods.list_experiments),
    "get_experiment": Method("read", cluster_methods.get_experiment),
    "create_experiment": Method("execute", cluster_methods.create_experiment),
    "upload_pipeline": Method("execute", cluster_methods.upload_pipeline),
    "run_pipeline": Method("execute", cluster_methods.run_pipeline),
    "get_run": Method("read", cluster_methods.get_run),
    "list_cluster_runs": Method("read", cluster_methods.list_cluster_runs),
    "cancel_cluster_run": Method("execute", cluster_methods.cancel_cluster_run),
    "list_schedules": Method("read", cluster_methods.list_schedules),
    "change_schedule": Method("execute", cluster_methods.change_schedule),
    "submit_katib": Method("execute", katib_methods.submit_katib),
    "create_katib_experiment": Method("execute", katib_methods.create_katib_experiment),
    "list_katib_experiments": Method("read", katib_methods.list_katib_experiments),
    "get_katib_sweep": Method("read", katib_methods.get_katib_sweep),
    "get_katib_series": Method("read", katib_methods.get_katib_series),
    "stop_katib_experiment": Method("execute", katib_methods.stop_katib_experiment),
    "delete_katib_experiment": Method("execute", katib_methods.delete_katib_experiment),
    "rpc.discover": Method("read", discover),
}
