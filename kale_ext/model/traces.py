"""What a part took from outside the notebook, and what it left there."""

import re
from dataclasses import dataclass, field

from kale_ext.util.json_codec import stored_as

EVERY_VARIABLE = "*"
TODAY = "(today)"
"""Counts as an environment variable whose value is the date."""

_DATE_CALL = re.compile(
    r"""\b(now|utcnow|today|localtime|gmtime|ctime|asctime)\(|time\.strftime|\(["'](now|today)["']"""
)


def reads_the_date(source: str) -> bool:
    return _DATE_CALL.search(re.sub(r"(?m)^\s*#.*", "", source)) is not None


@dataclass(slots=True)
class Traces:
    """Paths are relative to the notebook's folder if they are in it. `store.states` reads the states."""

    input_files: dict[str, str] = field(default_factory=dict, metadata=stored_as("found"))
    """Each file, folder and source module whose state mattered, as it was at first use."""
    output_files: dict[str, str] = field(default_factory=dict, metadata=stored_as("left"))
    """Each one that the part wrote or removed, as it was at the end."""
    variables: list[str] = field(default_factory=list)
    """The environment variables that were looked up."""
    modules: list[str] = field(default_factory=list)
    """The top-level modules that were imported or looked for, less the standard library's."""
    search_path: list[str] = field(default_factory=list)
    uncacheable_reason: str = field(default="", metadata=stored_as("doubt"))
    """What it did that no record can vouch for, such as "uses the network"."""
