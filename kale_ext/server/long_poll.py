"""The long poll by which a caller follows a run or a sweep."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable

import xxhash

from kale_ext.server.background import Background, Record
from kale_ext.util.json_codec import encode

# One that another process started, such as the command line, tells of itself only through its record.
_SECONDS_BETWEEN_READS = 0.5


def revision_of(record: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(encode(record)).encode())


async def next_revision(
    find_own: Callable[[], Background[Record] | None],
    read: Callable[[], Awaitable[Record]],
    seen: str | None,
    timeout: float,
) -> tuple[Record, str]:
    """The record and its revision, once that is not `seen`, the work has ended, or the time is up.

    `read` gets the record from the disk, for as long as `find_own` finds none in this server.
    """
    deadline = time.monotonic() + timeout
    while True:
        record = own.record if (own := find_own()) else await read()
        revision, seconds_left = revision_of(record), deadline - time.monotonic()
        if revision != seen or record.status != "running" or seconds_left <= 0:
            return record, revision
        if own:
            await own.next_change(seconds_left)
        else:
            await asyncio.sleep(min(_SECONDS_BETWEEN_READS, seconds_left))
