"""ipykernel's own application, kernel and shell, without sockets or threads, so that the process can fork.

`launcher` runs the kernelspec's program, and `app` starts the kernel. `session` takes the messages that a
client would get, `output_widgets` does a client's share of ipywidgets' `Output`, and `history` keeps `In` and
`Out` in step with the notebook.
"""
