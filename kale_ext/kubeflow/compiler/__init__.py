"""Turns a plan into a script for the KFP SDK, and that script into a package.

What the pipeline consists of:

- `config.py` and `volumes.py` read the notebook's settings.
- `tasks.py` makes the tasks, and defines the `PodBundle` that `kale_ext.kubeflow.bundle` fills in.
- `parameters.py` decides each parameter's type in Kubeflow, and which tasks are given it.

How it is written:

- `script.py` writes the script from a `PodBundle`, with the help of the others.
- `components.py` has the source of each task's function.
- `contents.py` puts the worker, code and files in a store, or in the tasks that `publishers.py` writes.
- `task_options.py` turns limits, secrets, labels and volumes into SDK calls.
- `subpipelines.py` nests the tasks of each included notebook in a pipeline of their own.
- `literals.py` spells values so that Kubeflow's placeholders do not alter them.
- `package.py` runs the script.
"""
