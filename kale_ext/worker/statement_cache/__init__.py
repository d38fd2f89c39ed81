"""Reuses the slow statements of a part that runs, and spreads a loop's slow statements over the cores.

A *unit* is a call, a comprehension or a loop in a cell. It is skipped if an earlier execution had inputs with
the same content, and did nothing but give values, files and outputs. All else in the cell simply runs.

units.py              finds the units, and rewrites a cell so that each asks the cache before it runs
names.py              the globals that a piece of code reads and binds
selections.py         those of which it reads only an item or an attribute
hooks.py              what the rewritten code calls
cache.py              follows the units as they run, and decides what to do for each
lookup_budget.py      which units are worth the time that a lookup takes
lookup.py             a unit's key, and the earlier result that it finds
moves.py              whether that result still holds after the project was moved
execution.py          one execution of a unit in a worker: its lookup or its saving
inputs.py             a digest of all that a unit can reach, and what has changed in that
hashing.py            a digest of one object, which is the same in any process
in_place.py           what each kind of object holds, and how a change to that is put back
frames.py             the same for a data frame
datasets.py           and for the data sets of XGBoost and LightGBM
clean_ups.py          refuses a loop that may free what must be freed at once
surroundings.py       what else a unit depends on or may change: settings, libraries, figures and logs
repeated_warnings.py  shows a reused warning only where a kernel would
results.py            what an execution gave, as blobs
turns_ahead.py        decides which of a loop's later turns run early, only to fill the cache
prefetcher.py         the process that runs such a turn, with tolerant_turn.py and unsharing.py
shared_turns.py       the same on a cluster, where the prefetchers are on other workers
turn_cache.py         the cache on a cluster, which has only the entries of those prefetchers

The entries on disk are in store/statement_entries.py.

This cache lives in the worker because it needs live values. Its key is a digest of all that a unit can reach,
so it needs no analysis across statements: a quick statement's change to an input shows in the key. Inputs are
walked before and after a unit, and a change is put back into the same objects, as other names may lead to
them.

A prefetcher is a fork of the running process, although threads and CUDA do not survive a fork: if it hangs or
crashes, the loop runs that turn itself. The monitor fails each of its effects. On Dask nobody knows when a
prefetcher's task will start, so turns are not dealt out. The loop and the prefetchers each claim a turn just
before they run it, and the loop waits only for a claimed turn. Dask workers have no key to sign entries
with, so there the cache holds only the present turn's.
"""
