"""The long poll by which a caller follows a run or a sweep."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable

import xxhash

from kale_ext.server.background import BackgroundExecution, Record
from kale_ext.util.json_codec import encode

# A run or sweep that another process started, such as the command line, is seen only through its record.
_SECONDS_BETWEEN_READS = 0.5


def revision_of(record: object) -> str:
    """A short text that changes whenever the record does."""
    return xxhash.xxh3_64_hexdigest(json.dumps(encode(record)).encode())


async def next_revision(
    find_own: Callable[[], BackgroundExecution[Record] | None],
    read: Callable[[], Awaitable[Record]],
    seen: str | None,
    timeout: float,
) -> tuple[Record, str]:
    """The record and its revision, once that is not `seen`, the execution has ended, or time is up.

    `read` gets the record from the disk, for as long as `find_own` finds no execution in this server.
    """
    deadline = time.monotonic() + timeout
    while True:
        own = find_own()
        record = own.record if own else await read()
        revision = revision_of(record)
        seconds_left = deadline - time.monotonic()
        if revision != seen or record.status != "running" or seconds_left <= 0:
            return record, revision
        if own:
            await own.next_change(seconds_left)
        else:
            await asyncio.sleep(min(_SECONDS_BETWEEN_READS, seconds_left))
