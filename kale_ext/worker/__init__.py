"""The worker: our code in the user's Python, which runs parts. It starts fast, and imports little.

`main` starts it, `task_loop` takes tasks, and `part_runner` carries out each one.
"""
