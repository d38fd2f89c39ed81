"""The table of commands, in the order in which `--help` lists them.

To add a command, write `define_NAME(parser)` in its feature's module under commands/, and enter it here. That
function adds the command's flags and its handler. It is named as text, so that only the module of the command
that was typed is imported.
"""

COMMANDS = {
    "check": ("notebook:define_check", "show the steps, what flows between them, and any problems"),
    "run": ("runs:define_run", "run the pipeline"),
    "logs": ("logs:define_logs", "show what a run's steps printed"),
    "get": ("get:define_get", "write a run's variable to a file"),
    "debug": ("debug:define_debug", "run a step in the debugger"),
    "sweep": ("sweeps:define_sweep", "search for the best parameters, as the notebook's katib_metadata says"),
    "sweeps": ("sweeps:define_sweeps", "list the notebook's sweeps, or show the trials of one"),
    "compile": ("kubeflow:define_compile", "write a package for Kubeflow Pipelines"),
    "submit": ("kubeflow:define_submit", "compile, upload to Kubeflow Pipelines, and run or schedule"),
    "status": ("kubeflow:define_status", "list the runs on Kubeflow, or show one with its metrics"),
    "cancel": ("kubeflow:define_cancel", "stop a run on Kubeflow"),
    "schedules": ("kubeflow:define_schedules", "list the recurring runs on Kubeflow, or change one"),
    "experiments": ("kubeflow:define_experiments", "list the experiments on Kubeflow"),
    "katib": ("katib:define_katib", "run a sweep in Katib, and read its trials"),
    "split": ("notebook:define_split", "propose steps for the cells that are in none"),
    "verify": ("verify:define_verify", "compare the pipeline with Run All in a real kernel"),
    "runs": ("runs:define_runs", "list or compare the notebook's runs; name, pin or delete one"),
    "report": ("reports:define_report", "show where a run spent its time, and write that as an HTML page"),
    "lineage": ("reports:define_lineage", "show what a variable or metric came from, and what depends on it"),
    "diagnose": (
        "diagnosis:define_diagnose",
        "say why a run failed; NB may be a folder of evidence or of pods' files",
    ),
    "collect": (
        "diagnosis:define_collect",
        "gather a run's evidence to send; NB may be a folder of pods' files",
    ),
    "trust": ("store:define_trust", "count the notebook's stored runs and cached results as your own"),
    "gc": ("store:define_gc", "free space in .kale, the least recently used first"),
}
"""By name, the function that defines each command, and the command's summary."""

KALE_FORM = "kale:define_kale"
"""The function that defines Kale's command line, `kale-ext --nb NB`."""
