"""The flags of `kale-ext katib` and its commands."""

from argparse import ArgumentParser
from pathlib import Path

from kale_ext.cli.commands.cluster_common import add_package_flags, add_submission_flags


def add_katib_commands(katib: ArgumentParser) -> None:
    commands = katib.add_subparsers(dest="action", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *subject: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        for each in subject:
            added.add_argument(each, metavar=each.upper(), help=f"the {each}'s name")
        add = added.add_argument
        add("--namespace", metavar="NAME", help="default: Kubeflow's, the context's or this pod's")
        add("--timeout", type=float, metavar="SECONDS", help="for each request (default: 30)")
        add("--json", action="store_true", help="print one JSON document; all else goes to stderr")
        return added

    submit = command("submit", "compile, upload, and start an experiment whose trials run the pipeline")
    submit.set_defaults(command="katib submit", debug=False)
    add = submit.add_argument
    add("notebook", type=Path, metavar="NB", help="the notebook")
    add_package_flags(submit)
    add_submission_flags(submit)
    add("--host", dest="kfp_host", metavar="URL", help="the Kubeflow Pipelines server")
    add("--experiment", dest="experiment_name", metavar="NAME", help="Kubeflow's, which holds the runs")
    add("--katib-name", metavar="NAME", help="default: the pipeline's name, with a suffix")
    add("--seed", type=int, metavar="N", help="makes the search repeatable")
    add("--manifest", type=Path, metavar="FILE", help="write the Experiment here too")
    how = submit.add_mutually_exclusive_group()
    how.add_argument("-n", "--dry-run", action="store_true", help="check and write it; send nothing")
    command("list", "list the experiments")
    show = command("show", "show an experiment's trials", "experiment")
    for parser, group in ((submit, how), (show, show)):
        group.add_argument("--wait", action="store_true", help="follow the experiment to its end")
        parser.add_argument("--max-wait", type=float, metavar="SECONDS", help="stop following after this")
    series = command("series", "show a trial's metrics over time", "trial")
    for parser in (show, series):
        parser.add_argument("--csv", type=Path, metavar="FILE", help="write the table here too")
    command("stop", "let the running trials end, and run no more", "experiment")
    command("delete", "delete an experiment with its trials, and stop their runs", "experiment")
