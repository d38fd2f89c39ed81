"""Which of a store's histories belongs to which notebook, as notebooks are renamed, copied and replaced.

A *history* is all that a store has of one notebook: its runs, sweeps, cache, learned dependencies and run
lock. They are stored under the history's *key*, which never changes, so a rename moves nothing. The key is
the notebook's name at its first run, with a number if an earlier notebook had that name.

Nothing is written into a notebook. `index.py` keeps what each notebook's file was like when it was last seen,
`evidence.py` looks at the files as they are now, and `matching.py` pairs the two. A history that matches no
file is an *orphan*. It stays in the store, and matches again if its notebook comes back. `store/adoption.py`
gives its runs to another notebook.
"""
