"""The commands, one module for each feature, with their flags, handlers and output.

A module is imported before its command's flags are parsed. So it imports the feature inside the handler,
and `--help` and a mistyped flag answer at once.
"""
