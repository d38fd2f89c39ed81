"""Gives the worker's source for pods, which do not install kale-ext.

A store gets it as it is. A stand-alone package must hold it, and on Kubeflow 2.17 each compressed byte of it
takes ten in an object of at most 1 MiB. So there it is first *minified* and then *compressed*.

- `worker_source.py` gives each form, and caches the slow ones on disk. To minify, it calls the next three.
- `dead_code.py` leaves out what a pod cannot reach, given what `not_in_pods.py` lists.
- `short_names.py` shortens the names that nothing outside their scope can see.
- `printing.py` writes a syntax tree as text.
- `text_coder.py` compresses that text, and `text_model.py` is the decoder that a pod runs. With bzip2 or lzma
  the worker alone would be too large for 2.17.
"""
