"""Writes the start of each value that passes between steps as text, so that showing it needs no unpickling.

This runs in the notebook's process, and must leave no trace there. So it calls no method that the notebook or
an unknown library could have defined, not even `__repr__`; it advances no iterator and computes nothing lazy;
and it imports no library. `texts.py` has the rules for single values, `excerpts.py` those for containers and
the libraries' tables, and `recording.py` chooses the variables and hides secrets. Pods do not have this code.
"""
