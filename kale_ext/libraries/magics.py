"""What analysis and the worker must agree on about IPython's magics."""

from itertools import dropwhile

SETTING_MAGICS = frozenset(
    {
        "aimport",
        "alias",
        "alias_magic",
        "autoawait",
        "autocall",
        "automagic",
        "autoreload",
        "colors",
        "config",
        "load_ext",
        "matplotlib",
        "pprint",
        "precision",
        "reload_ext",
        "unalias",
        "unload_ext",
        "xmode",
    }
)
"""The magics that configure the shell. Every later process repeats them."""


def with_lines_kept(source: str, python: str) -> str:
    """Pad `python`, IPython's translation of `source`, with blank lines so that line numbers match.

    IPython joins a magic that goes on after a backslash into one line, which would shift the lines below.
    """
    if "\\\n" not in source or source.lstrip().startswith("%%"):
        return python
    written = dropwhile(lambda line: not line.strip(), source.split("\n"))
    kept = []
    for line in python.split("\n"):
        kept.append(line)
        original = next(written, "")
        while "get_ipython()." in line and not line.endswith("\\") and original.endswith("\\"):
            kept.append("")
            original = next(written, "")
    return "\n".join(kept)
