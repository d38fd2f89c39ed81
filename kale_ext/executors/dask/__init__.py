"""The back end for a Dask cluster.

On the driver, `slots` has Dask choose a worker for a job, and a `connection` talks to that worker. There,
the `courier` passes lines to an `agent`: a process per run and worker, which starts steps as a local
run does. It is a process of its own so that it can stop them when the worker is frozen or cut off.
"""
