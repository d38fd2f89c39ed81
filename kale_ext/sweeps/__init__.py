"""Searches over a pipeline's parameters.

spec.py               reads the search from `katib_metadata`
prepare.py            checks it against the notebook, and sets up a new sweep, or one that resuming.py finds
sweep.py              the main loop: asks search/ for points, and starts a trial (trial.py) for each
shared_execution.py   the executor and the resources that trials share
trial_hooks.py        the scheduler hooks by which trials share results
trial_claims.py       makes trials take turns with the files and services that they share
file_conflicts.py     where that cannot be done, finds trials that may have read each other's files
stopping.py           when a sweep ends; metrics.py has the early stopping of one trial
history.py            reads past sweeps; tables.py makes their tables
"""
