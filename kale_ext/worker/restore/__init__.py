"""A restore, in the notebook's own kernel: the cells run in order, and skip what the cache has.

Nothing is traced or saved here, so no hook is needed that cannot be taken away again. The cache is only read.

restoration.py   follows the cells as the kernel runs them, and says how the restore ended
statements.py    gives a cell's statements, each with the part or the replayable statement that it belongs to
reuse.py         follows the settings and the libraries as a main line does, so that the keys are a run's
slow_units.py    takes slow statements from the statement cache
cached_parts.py  loads whole steps
hash_order.py    tells which code may depend on the hash seed, for a kernel whose seed is not a run's
reach.py         the packages that a part's inputs come from
shell_hooks.py   hooks on the shell that can be taken away
showing.py       shows stored outputs in the kernel

A seccomp filter, an audit hook and a wrapped clock, which a worker has, could never be removed from the
user's kernel. A lookup needs none of them: its key comes from live values, and from hooks on imports.
"""
