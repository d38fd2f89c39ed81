"""Decides when and where each part of a plan runs, and checks every result against notebook order.

scheduler.py      the main loop: dispatch, wait, collect
dispatcher.py     chooses among the parts that are ready, and takes in their results
launcher.py       gives a part its resources and its process, and sends it there
ready_queue.py    which parts wait for which, and whose turn it is
cache_lookup.py   takes a ready part from the cache, if it can
placement.py      which process a part runs in: the main line, a new one, or one that has what it needs
process_pool.py   which part ran in which process
run_ahead.py      the parts that run before their turn: when they start, and whether they go on
missing_seeds.py  the notice that a missing seed costs time
timed_code.py     which parts measure time, and so must not start early or be held
validator.py      commits results in notebook order
replan.py         corrects the plan where a result shows it to be wrong
rerun.py          queues parts again, as for a retry, unless an outside effect would happen twice

A part that runs ahead has done nothing until it is released, so on any doubt it is discarded and the main
line runs it. Its process is never a fork of the main line, which by then may have threads, or have used
OpenMP or CUDA; those do not survive a fork. The main line still saves the values that later parts read,
unless they are large, because the cache, running ahead and retries need them.
"""
