"""Runs a notebook's sweep in Katib, as an Experiment whose trials each start one run of the pipeline.

From a notebook to an Experiment (`submit.py` does this, and uploads the pipeline with `kale_ext.kubeflow`):

1. `spec.py` reads the search from `katib_metadata`, and collects every problem in it.
2. `search_space.py` and `validation.py` adapt the search to Katib's algorithms, and find what those refuse.
3. `experiment.py` writes the Experiment's manifest, with the Job for a trial from `trial_job.py`.
4. `kubernetes_api.py` sends it to the cluster.

In the cluster, each trial's pod runs `trial_main.py`, which starts the run and prints its metrics for Katib.

From an Experiment back to the user: `client.py` lists, follows, stops and deletes Experiments. `to_sweep.py`
turns one into the record that a local sweep has, and `db_manager.py` reads a trial's metrics over time.
`models.py` has the other records that are returned.
"""
