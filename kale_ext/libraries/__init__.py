"""What is known of third-party libraries and of IPython's magics, as data.

`call_effects` defines what can be said of a call, and `table` says it of each function and method.
`magics` holds what analysis and the worker must agree on, and `fork_safe` what may be imported before a fork.
"""
