"""The table of commands, in the groups in which `--help` lists them, the daily ones first.

To add a command, write `define_NAME(parser)` in its feature's module under commands/, and enter it here. That
function adds the command's flags and its handler. It is named as text, so that only the module of the command
that was typed is imported.
"""

GROUPS = {
    "Run a notebook": {
        "run": ("run:define_run", "run the notebook, reusing what has not changed"),
        "logs": ("logs:define_logs", "show what a run's steps printed"),
        "get": ("get:define_get", "write a run's variable to a file"),
        "runs": ("runs:define_runs", "list or compare past runs; name, pin or delete one"),
        "check": ("notebook:define_check", "show the steps, what flows between them, and any problems"),
    },
    "Find out what happened": {
        "diagnose": ("diagnosis:define_diagnose", "say why a run failed, here or in pods"),
        "debug": ("debug:define_debug", "run a step in the debugger"),
        "report": ("reports:define_report", "show where a run spent its time, or write a report"),
        "lineage": ("reports:define_lineage", "show what a variable came from, and what depends on it"),
        "verify": ("verify:define_verify", "compare the pipeline with Run All in a real kernel"),
        "collect": ("diagnosis:define_collect", "gather a run's evidence to send to someone"),
    },
    "Search for the best parameters": {
        "sweep": ("sweeps:define_sweep", "run the search that the notebook's katib_metadata describes"),
        "sweeps": ("sweeps:define_sweeps", "list the notebook's sweeps, or show the trials of one"),
        "katib": ("katib:define_katib", "run a sweep in Katib, and read its trials"),
    },
    "Use Kubeflow Pipelines": {
        "compile": ("kubeflow:define_compile", "write a package for Kubeflow Pipelines"),
        "submit": ("kubeflow:define_submit", "compile, upload to Kubeflow Pipelines, and run or schedule"),
        "status": ("kubeflow:define_status", "list the runs on Kubeflow, or show one with its metrics"),
        "cancel": ("kubeflow:define_cancel", "stop a run on Kubeflow"),
        "schedules": ("kubeflow:define_schedules", "list the recurring runs on Kubeflow, or change one"),
        "experiments": ("kubeflow:define_experiments", "list the experiments on Kubeflow"),
    },
    "Set up and tidy up": {
        "split": ("notebook:define_split", "propose steps for the cells that are in none"),
        "gc": ("store:define_gc", "free space in .kale, the least recently used first"),
        "trust": ("store:define_trust", "count the notebook's stored runs and results as your own"),
        "completion": ("completion:define_completion", "print the script for a shell's Tab completion"),
    },
}

COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}
"""By name, the function that defines each command, and the command's summary."""

KALE_FORM = "kale:define_kale"
"""The function that defines Kale's command line, `kale-ext --nb NB`."""
