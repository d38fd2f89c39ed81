"""The flags that concern Kubeflow, in our spelling and in Kale's, and the settings that they stand for."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

_SETTINGS = (
    *("pipeline_name", "pipeline_description", "experiment_name", "base_image", "kfp_host", "output_path"),
    *("pip_index_urls", "install_packages", "pipeline_root"),
)


def overrides_of(arguments: Namespace) -> dict[str, Any]:
    return {name: value for name in _SETTINGS if (value := getattr(arguments, name, None)) is not None}


def _listed(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def _add_install_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--pip-index-urls", type=_listed, metavar="URL,URL", help="the indexes that pods install from")
    summary = "the image has every package, so pods install none"
    add("--no-install", dest="install_packages", action="store_const", const=False, help=summary)


def add_package_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output-dir", type=Path, metavar="DIR", help="default: .kale beside the notebook")
    add("--name", dest="pipeline_name", metavar="NAME", help="the pipeline's name")
    add("--image", dest="base_image", metavar="REF", help="the image of steps that name none")
    _add_install_flags(parser)


def add_submission_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-p", "--parameter", action="append", default=[], metavar="NAME=VALUE", help="set a parameter")
    add("--description", dest="pipeline_description", metavar="TEXT", help="the pipeline's description")
    add("--version-name", metavar="NAME", help="default: the pipeline's name and the time")
    add("--pipeline-root", metavar="URL", help="where the run keeps its artifacts")
    add("--service-account", metavar="NAME", help="the Kubernetes account that the pods run as")


def add_cluster_commands(command: Callable[[str, str], ArgumentParser]) -> None:
    submit = command("submit", "compile, upload to Kubeflow Pipelines, and run or schedule")
    add_package_flags(submit)
    add_submission_flags(submit)
    add = submit.add_argument
    add("--no-katib", action="store_true", help="a plain run, although the notebook has katib_run on")
    add("--run-name", metavar="NAME", help="for the run or the schedule")
    add("--max-concurrency", type=int, default=1, metavar="N", help="a schedule's runs at a time")
    how = submit.add_mutually_exclusive_group()
    how.add_argument("--upload-only", action="store_true", help="start no run")
    how.add_argument("--cron", metavar="EXPRESSION", help="run on a schedule, as in '0 3 * * *'")
    how.add_argument("--every", metavar="INTERVAL", help="run on a schedule, as in 30m, 6h or 1d")
    status = command("status", "list the runs on Kubeflow, or show one with its metrics")
    status.add_argument("run", nargs="?", metavar="RUN", help="a run's id")
    status.add_argument("--limit", type=int, default=20, metavar="N", help="the most to list (default: 20)")
    for parser, group in ((submit, how), (status, status)):
        group.add_argument("--wait", action="store_true", help="follow the run to its end")
        parser.add_argument("--max-wait", type=float, metavar="SECONDS", help="stop following after this")
        parser.add_argument("--store", metavar="URL", help="the pipeline root as this machine reaches it")
    cancel = command("cancel", "stop a run on Kubeflow")
    cancel.add_argument("run", metavar="RUN", help="the run's id")
    schedules = command("schedules", "list the recurring runs on Kubeflow, or change one")
    change = schedules.add_mutually_exclusive_group()
    for verb in ("enable", "disable", "delete"):
        change.add_argument(f"--{verb}", metavar="ID", help=f"{verb} this schedule")
    experiments = command("experiments", "list the experiments on Kubeflow")
    for parser in (submit, status, schedules):
        parser.add_argument("--experiment", dest="experiment_name", metavar="NAME", help="made if it is new")
    for parser in (submit, status, cancel, schedules, experiments):
        parser.add_argument("--host", dest="kfp_host", metavar="URL", help="the Kubeflow Pipelines server")
        _add_request_flags(parser)


def _add_request_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="for each request (default: 30)")
    parser.add_argument("--debug", action="store_true", help="show each request, without its credentials")


def add_kale_flags(parser: ArgumentParser) -> None:
    """Kale's command line, which has no command word."""
    parser.set_defaults(command="kale")
    add = parser.add_argument
    add("--nb", dest="notebook", type=Path, required=True, metavar="NB", help="the notebook to compile")
    add("--upload_pipeline", action="store_true", help="upload it too")
    add("--run_pipeline", action="store_true", help="upload and run it too")
    add("--pipeline_name", metavar="NAME", help="default: the notebook's setting, or kale-pipeline")
    add("--experiment_name", metavar="NAME", help="default: its setting, or Kale-Pipeline-Experiment")
    add("--pipeline_description", metavar="TEXT", help="the pipeline's description")
    add("--docker_image", dest="base_image", metavar="REF", help="the image of steps that name none")
    add("--kfp_host", metavar="URL", help="the Kubeflow Pipelines server")
    add("--output_path", metavar="DIR", help="where to write, from the notebook's folder")
    add("--json", action="store_true", help="print one JSON document; all else goes to stderr")
    _add_install_flags(parser)
    _add_request_flags(parser)
