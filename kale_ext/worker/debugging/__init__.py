"""Runs one step with a terminal and a debugger, in the kernel's Python. Nothing is traced or saved.

session.py   restores the state above the step, runs the step, and reports how it ended
debugger.py  pdb, made to show cells and to step through them
console.py   the standard streams, with secrets masked, and rich outputs as text
"""
