"""Lets several steps of one run fail. A failure stops the run, so they must all have started by then."""

import re

ALL_AT_ONCE = {"isolated": True, "workers": 100, "resources": {"cpu": 100, "memory": "1Ti"}}


def independent(text):
    """The notebook's text, with each step free to act while those above it still run."""
    return re.sub(r"--- step:\w+", r"\g<0> effects:independent", text)
