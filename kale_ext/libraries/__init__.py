"""What is known of third-party libraries and of IPython's magics, as data.

`known` is the table of what is safe, on which every shortcut rests. `calls` has analysis's guesses at what
each function and method does, in the terms of `call_effects`. `magics` holds what analysis and the worker
must agree on.
"""
