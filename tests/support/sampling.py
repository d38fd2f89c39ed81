"""Samples of long lists of cases that each start processes. They keep the suite within its time."""

import os


def sampled(cases, every):
    """One in `every` of the cases, or all of them if KALE_EXT_TEST_ALL_CASES is set."""
    return list(cases)[:: 1 if os.environ.get("KALE_EXT_TEST_ALL_CASES") else every]
