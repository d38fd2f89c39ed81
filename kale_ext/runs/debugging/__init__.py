"""Runs one step with a terminal and a debugger. It is a restore whose last step takes nothing from the cache.

session.py  chooses the run to repeat, its parameters and the cells
process.py  starts the kernel's Python on this terminal, and passes signals on to it

The kernel's side is in worker/debugging/.
"""
