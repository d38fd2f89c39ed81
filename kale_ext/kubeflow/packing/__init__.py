"""Makes the worker's source small enough to travel in a package, so that a pod need not install kale-ext.

Kubeflow 2.17 keeps seven copies of every byte in a task's command, in an object of at most 1 MiB.

- `worker_source.py` gives the result, and keeps it on disk. It calls the next three in turn.
- `dead_code.py` leaves out what a pod cannot reach, given what `not_in_pods.py` lists.
- `short_names.py` shortens the names that nothing outside their scope can see.
- `printing.py` writes a syntax tree as text.
- `text_coder.py` compresses that text, and `text_model.py` is the decoder that a pod runs.
"""
