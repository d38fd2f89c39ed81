"""Compiles a plan into a Kubeflow Pipelines package, and runs that package on a server or on this machine.

From a plan to a package (`compile.py` calls these in turn):

1. `compiler/config.py` reads the notebook's settings into a `CompileConfig`.
2. `compiler/tasks.py` makes one task of each job.
3. `bundle/` works out what each task's pod needs: packages to install, the user's modules, small files.
4. `compiler/script.py` writes a Python script that defines the pipeline with the KFP SDK.
5. `compiler/package.py` runs that script, which writes the package, a YAML file.
6. `fitting.py` asks `workflow_size.py` whether a run fits, and may repeat the last two for a smaller form.

`packing/` makes the worker's source small.

From a package to a run:

- `submit.py` uploads the package and starts a run or a schedule, through `client/`. If the user has named a
  store, `pipeline_store.py` puts the worker, code and files there.
- `local_runner.py` is the kfp-local engine. It starts `local_runner_main.py`, which gives the package to
  the SDK's local runner.

`versions.py` reads a server's version, and `features.py` has what each version lacks.

`names.py` turns the user's names into ones that Kubeflow accepts. The code that runs inside a pod is in
`kale_ext.worker.pod`.

No module imports `kfp` at its top, as that takes seconds. Compiling leaves the import to the script's own
process, and `client/` imports it when it connects.
"""
