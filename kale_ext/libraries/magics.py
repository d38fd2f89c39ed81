"""What analysis and the worker must agree on about IPython's magics."""

import re
from itertools import dropwhile
from typing import Any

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
_OWN_MAGIC = re.compile(r"%(?:re)?load_ext +kale_ext|%kale\b.*")


def only_restores(source: str) -> bool:
    """Whether a cell only loads or calls `%kale`. Such a cell is no part of the notebook's work."""
    if "kale" not in source:
        return False
    lines = [line for line in map(str.strip, source.splitlines()) if line and not line.startswith("#")]
    return bool(lines) and all(map(_OWN_MAGIC.fullmatch, lines))


def has_run_code(ipython: Any) -> bool:
    """Whether a kernel has run any cell but those of `%kale`. What front ends send for themselves is none."""
    return not all(map(only_restores, filter(str.strip, ipython.history_manager.input_hist_raw)))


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
