"""A run's outputs as a front end shows them, while the run goes on and afterwards.

`attempts.py` reads the files of one attempt, and `reader.py` puts the attempts together by cell or by step.
`widgets.py` replaces widgets, which need a kernel. `changes.py` works out what a front end still lacks.
"""
