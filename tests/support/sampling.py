"""Samples of long lists of cases that each start processes. They keep the suite within its time."""

import os
import zlib


def sampled(cases, every):
    """One in `every` of the cases, or all of them if KALE_EXT_TEST_ALL_CASES is set."""
    return list(cases)[:: 1 if os.environ.get("KALE_EXT_TEST_ALL_CASES") else every]


def is_sampled(name, every):
    """True for about one name in `every`, or for all if KALE_EXT_TEST_ALL_CASES is set."""
    return bool(os.environ.get("KALE_EXT_TEST_ALL_CASES")) or zlib.crc32(name.encode()) % every == 0
