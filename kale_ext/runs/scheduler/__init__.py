"""Decides when each part of a plan runs, and checks every result against notebook order.

scheduler.py      the main loop: dispatch, wait, collect
dispatcher.py     starts the parts that are ready, takes in their results, and decides on retries
ready_queue.py    which parts wait for which
cache_lookup.py   takes a ready part from the cache, if it can
process_pool.py   which part ran in which process
validator.py      commits results in notebook order
replan.py         corrects the plan where a result shows it to be wrong, and queues parts again
"""
