"""Runs steps as the tasks of a Dask cluster.

On the driver:
executor.py           the `Executor`
cluster.py            connects to the cluster that a `ClusterSource` names (clients.py), or starts it
                      (own_cluster.py, slurm/); user_config.py reads the user's Dask configuration
worker_supply.py      what is known of how that cluster's workers come and go
process.py            a job's process, each of whose parts is a Dask task
dask_tasks.py         submits those tasks
worker_pool.py        checks each worker that takes one, and writes the logs and files that come back
worker_connection.py  brings a worker's messages, and finds out when its steps are certainly dead

On a Dask worker:
plugin.py             the `WorkerPlugin` that brings this code, and the functions of the tasks
run_host.py           all that one run has on the worker
job_runner.py         runs a part inside its Dask task
lease.py              ends the steps of a worker that is killed, frozen or cut off
client_watch.py       frees the thread of a step that uses the cluster itself
gpus.py               gives each step its share of the GPUs

Both sides use config.py, messages.py and env_vars.py.
`file_sync/` and `blob_cache.py` serve workers that share no folder with the driver.

Dask's scheduler decides when and where a part starts. Three things that Dask does not do are done here:

- Dask runs a lost task again at once, while the step's process may still be alive. So a task gets its work
  from the driver only after it has started, and only once.
- Dask cannot stop a task's child processes, least of all on a frozen worker. So a lease does.
- A task cannot stream its output. So the driver polls each worker for logs.
"""
