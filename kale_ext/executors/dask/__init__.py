"""The executor for a Dask cluster.

"The scheduler" is ours, in the run's process; Dask's is "the Dask scheduler". On the scheduler's side,
`placement` has Dask choose a worker for a job, and an `AgentConnection` talks to that worker. There,
`worker_hooks` passes lines to an `agent`: a process per run and worker, which starts steps as a local run
does. The agent is a process of its own so that it can stop them when the worker is frozen or cut off.
"""
