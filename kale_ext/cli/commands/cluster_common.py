"""The flags, steps and output that the Kubeflow commands, the Katib commands and Kale's form share."""

from __future__ import annotations

import logging
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kale_ext.cli.assignments import add_parameter_flag
from kale_ext.cli.commands.common import add_force_flag
from kale_ext.cli.problems import show_diagnostics, show_warnings
from kale_ext.cli.terminal import Console, Terminal, counted
from kale_ext.model.errors import ClusterError, UsageError

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.kubeflow.client.client import Cluster
    from kale_ext.kubeflow.client.models import Schedule, Submission
    from kale_ext.kubeflow.target import Target

_LOG = logging.getLogger(__name__)

_MAX_FILES_NAMED = 10


def add_install_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--pip-index-urls",
        type=_comma_separated,
        metavar="URL,URL",
        help="the indexes that pods install from",
    )
    summary = "the image has every package, so pods install none"
    add("--no-install", dest="install_packages", action="store_const", const=False, help=summary)


def _comma_separated(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def add_package_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output-dir", type=Path, metavar="DIR", help="where to write the package (default: .kale)")
    add("--name", dest="pipeline_name", metavar="NAME", help="the pipeline's name")
    add("--image", dest="base_image", metavar="REF", help="the image of steps that name none")
    add("--no-cache", action="store_true", help="take no step from Kubeflow's cache")
    add_force_flag(parser)
    add_install_flags(parser)


def add_submission_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_parameter_flag(parser)
    add("--description", dest="pipeline_description", metavar="TEXT", help="the pipeline's description")
    add(
        "--version-name",
        metavar="NAME",
        help="the version's name (default: the pipeline's name and the time)",
    )
    # These abbreviate `--version-name`, although `--verbose` starts with them too.
    add("--v", "--ve", "--ver", dest="version_name", help=SUPPRESS)
    add("--pipeline-root", metavar="URL", help="where the run keeps its artifacts")
    add_store_flag(parser)
    add("--service-account", metavar="NAME", help="the Kubernetes account that the pods run as")


def add_store_flag(parser: ArgumentParser) -> None:
    summary = "the pipeline root as this machine reaches it, or a folder on a volume"
    parser.add_argument("--store", metavar="URL", help=summary)


def add_timeout_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="the time limit of each request (default: 30)"
    )


def add_request_flags(parser: ArgumentParser) -> None:
    add_timeout_flag(parser)
    parser.add_argument("--debug", action="store_true", help="show each request, without its credentials")


def add_max_wait_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--max-wait", type=float, metavar="SECONDS", help="with --wait, wait at most this long"
    )


def check_max_wait(arguments: Namespace) -> None:
    if arguments.max_wait is not None and not (arguments.wait and arguments.max_wait >= 0):
        raise UsageError("--max-wait goes with --wait, and takes a number of seconds.")


def cluster_of(pipeline: Pipeline, arguments: Namespace, console: Console) -> Cluster:
    """The client for the Kubeflow server that the flags and the notebook choose. Its notices are shown."""
    store = getattr(arguments, "store", None) or getattr(arguments, "pipeline_root", None)
    cluster = pipeline.cluster(arguments.kfp_host, timeout=arguments.timeout, store=store)
    console.errors.notes(cluster.notices())
    return cluster


def compile_and_show(
    pipeline: Pipeline, arguments: Namespace, console: Console, target: Target | None
) -> dict[str, Any]:
    """Compile the pipeline, and show what its pods will lack and which files the package carries."""
    from kale_ext.model.diagnostic import Diagnostic
    from kale_ext.util.json_codec import decode

    directory, cache = getattr(arguments, "output_dir", None), not getattr(arguments, "no_cache", False)
    version = getattr(arguments, "kfp_version", None)
    compiled = pipeline.compile(
        directory, force=arguments.force, cache=cache, kfp_version=version, target=target
    )
    show_warnings(console.errors, pipeline)
    diagnostics = [decode(Diagnostic, found) for found in compiled["diagnostics"]]
    show_diagnostics(console.errors, pipeline, diagnostics)
    sources: dict[tuple[str, str], list[str]] = {}
    for edge in compiled["effect_edges"]:
        sources.setdefault((edge["reason"], edge["remedy"]), []).append(f"'{edge['source']}'")
    for (reason, remedy), names in sources.items():
        console.errors.line(f"{reason} It runs after {', '.join(names)}.")
        console.errors.line((f"  {remedy}", "dim"))
    if files := compiled["files"]:
        named = ", ".join(files[:_MAX_FILES_NAMED])
        if len(files) > _MAX_FILES_NAMED:
            named += f" and {len(files) - _MAX_FILES_NAMED} more"
        subject = "The store gets" if target and target.store else "The package carries"
        console.errors.line(f"{subject} {counted(len(files), 'file')}: {named}")
    return compiled


def show_cluster_error(console: Console, error: ClusterError) -> None:
    """Show an error as `main` would, for a handler that catches it to add to its JSON document."""
    _LOG.debug("A request failed", exc_info=error)
    console.errors.error(str(error))


def show_submission(out: Terminal, done: Submission) -> None:
    out.line(
        f"Uploaded to {done.host}: ", (done.upload.name, "bold"), f", version {done.upload.version_name}"
    )
    out.line(f"  {done.upload.link}")
    place = f" in the experiment '{done.experiment.name}'" if done.experiment else ""
    if done.run:
        out.line(f"Started run {done.run.id}{place}")
        out.line(f"  {done.run.link}")
    if done.schedule:
        out.line(f"Created schedule {done.schedule.id}{place}: {schedule_text(done.schedule)}")
        out.line(f"  {done.schedule.link}")


def schedule_text(schedule: Schedule) -> str:
    return f"cron {schedule.cron}" if schedule.cron else f"every {schedule.every} s"
