"""Kale's own command line, `kale-ext --nb NB`, which has no command word."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kale_ext.cli.commands.cluster_common import (
    add_install_flags,
    add_request_flags,
    cluster_of,
    compile_and_show,
)
from kale_ext.cli.commands.common import (
    Outcome,
    add_force_flag,
    set_handler,
    setting_overrides,
    with_pipeline,
)
from kale_ext.cli.terminal import Console

if TYPE_CHECKING:
    from kale_ext.api.pipeline import Pipeline
    from kale_ext.kubeflow.target import Target


def define_kale(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--nb", dest="notebook", type=Path, required=True, metavar="NB", help="the notebook to compile")
    add("--upload_pipeline", action="store_true", help="also upload the package")
    add("--run_pipeline", action="store_true", help="also upload and run the package")
    add(
        "--pipeline_name", metavar="NAME", help="the pipeline's name (default: the setting, or kale-pipeline)"
    )
    add(
        "--experiment_name",
        metavar="NAME",
        help="the experiment (default: the setting, or Kale-Pipeline-Experiment)",
    )
    add("--pipeline_description", metavar="TEXT", help="the pipeline's description")
    add("--docker_image", dest="base_image", metavar="REF", help="the image of steps that name none")
    add("--kfp_host", metavar="URL", help="the Kubeflow Pipelines server")
    add("--output_path", metavar="DIR", help="where to write, from the notebook's folder")
    set_handler(parser, with_pipeline(_compile_and_submit))
    add_force_flag(parser)
    add_install_flags(parser)
    add_request_flags(parser)


def _compile_and_submit(pipeline: Pipeline, arguments: Namespace, console: Console) -> Outcome:
    """Do what Kale does, and print the same lines, because scripts read them."""
    from kale_ext.kubeflow.submit import submit

    out = console.out
    pipeline = _with_kale_names(pipeline, arguments)

    def compile_for(target: Target | None) -> dict[str, Any]:
        compiled = compile_and_show(pipeline, arguments, console, target)
        out.line(f"dsl_script_path: {compiled['script_path']}")
        return compiled

    if not (arguments.upload_pipeline or arguments.run_pipeline):
        return 0, compile_for(None)
    cluster = cluster_of(pipeline, arguments, console)
    done = submit(cluster, pipeline.plan, compile_for, {}, run=arguments.run_pipeline)
    out.line(f"Pipeline details: {done.upload.link}")
    out.line(f"pipeline_id: {done.upload.pipeline_id}, version_id: {done.upload.version_id}")
    if done.run:
        out.line(f"Run details: {done.run.link}")
        out.line("Pipeline submitted!")
    return 0, done


def _with_kale_names(pipeline: Pipeline, arguments: Namespace) -> Pipeline:
    """The pipeline with Kale's default names, where neither a flag nor the notebook gives a name."""
    from kale_ext.api.pipeline import Pipeline

    stored = pipeline.original_content["metadata"].get("kubeflow_notebook")
    overrides = setting_overrides(arguments)
    if not (arguments.pipeline_name or (isinstance(stored, dict) and stored.get("pipeline_name"))):
        overrides["pipeline_name"] = "kale-pipeline"
    overrides["experiment_name"] = pipeline.settings.experiment_name or "Kale-Pipeline-Experiment"
    return Pipeline.open(pipeline.path, overrides=overrides)
