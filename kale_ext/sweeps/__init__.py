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

A trial is an ordinary run, whose scheduler calls the hooks of `runs/hooks.py`. The files that a trial uses
may depend on its parameters, so no earlier trial can show them all. Each trial therefore claims a file, a
listing or a server just before it uses it (`store/claims.py`). A part that must wait for a claim is held, and
gives its core back. If all trials wait, the sweep stops one and runs it again.
"""
