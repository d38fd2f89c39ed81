"""Which earlier results a run may use, and why it may not use the others.

    keys.py           the cache key: what a result depends on that is known before the part runs
    invalidation.py   the checks of an entry against what its part was seen to use
    imports.py        which added or removed imports count
    cache.py          finds, uses and adds entries
    renames.py        which earlier results belong to which part, after steps were renamed
    moved_entries.py  whether an entry still holds after the project was moved or cloned
    output_files.py   keeps the files that a part wrote, and puts them back
    unused_modules.py frees an entry from the variables of modules that its part cannot reach
    large_value_check.py  whether the steps that share an unsaved value are all cached
    timed_by_modules.py   the steps that a stopwatch in one of the user's modules times
    prediction.py     what a dry run expects of the cache

The entries on disk are in store/cache_entries.py.

An entry is used if the namespace state above its part has what its manifest took, and if its files, packages
and environment variables are as they were. So reuse goes by what the part was seen to use, not by what
analysis guessed, and every miss can name its cause.
"""
