"""What each caller who follows a run's outputs has been sent, so that it is sent only what has changed."""

import copy
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

from kale_ext.masking.secrets import Secrets
from kale_ext.model.run import RunRecord
from kale_ext.runs.outputs.changes import OutputChange, change_between
from kale_ext.runs.outputs.reader import OutputList

MAX_FEEDS = 16
MAX_RUNS_WITH_SECRETS = 20
_MIN_PAUSE_SECONDS = 0.1
_PAUSE_PER_SECOND_OF_WORK = 4
"""Reading huge outputs holds the interpreter lock, which the rest of Jupyter needs too."""

_Value = TypeVar("_Value")


class OutputFeed:
    """The outputs that one caller follows. `read` gives them by cell or step, as they are now."""

    def __init__(self, subject: object, read: Callable[[RunRecord], dict[str, OutputList]]) -> None:
        self.subject = subject
        self._read = read
        self._sent: dict[str, OutputList] = {}
        self._rests_until = 0.0

    def pause(self) -> float:
        """The seconds to wait before the next call of `changes`."""
        return max(self._rests_until - time.monotonic(), 0)

    def changes(self, record: RunRecord) -> list[OutputChange]:
        """What has changed since the last call."""
        began = time.monotonic()
        sent, self._sent = self._sent, self._read(record)
        changes = [change_between(target, sent.get(target), now) for target, now in self._sent.items()]
        ended = time.monotonic()
        self._rests_until = ended + max(_MIN_PAUSE_SECONDS, (ended - began) * _PAUSE_PER_SECOND_OF_WORK)
        return [change for change in changes if change]


class OutputFeeds:
    """A server's feeds, each under the revision that its caller was last given.

    A revision serves once. A caller whose reply was lost, or whose feed was dropped, is sent everything anew.
    """

    def __init__(self) -> None:
        self._feeds: OrderedDict[str, OutputFeed] = OrderedDict()
        self._secrets: OrderedDict[str, Secrets] = OrderedDict()
        self._lock = threading.Lock()
        self.is_closed = False
        """Set when the server stops, after which no thread is left to read outputs in."""

    def take(self, revision: str | None, subject: object) -> OutputFeed | None:
        """The feed that has this revision, if it is one of `subject`."""
        with self._lock:
            feed = self._feeds.pop(revision or "", None)
        return feed if feed and feed.subject == subject else None

    def keep(self, feed: OutputFeed) -> str:
        """Keep a feed for its caller's next call, and return the revision to name then."""
        revision = os.urandom(12).hex()
        self._add(self._feeds, revision, feed, MAX_FEEDS)
        return revision

    def remember_secrets(self, run_id: str, secrets: Secrets) -> None:
        """Keep the secrets of a run that is about to start, as those of its parameters are stored nowhere."""
        self._add(self._secrets, run_id, copy.deepcopy(secrets), MAX_RUNS_WITH_SECRETS)

    def secrets_of(self, run_id: str) -> Secrets | None:
        """A copy of what `remember_secrets` was given for a run."""
        return copy.deepcopy(self._secrets.get(run_id))

    def _add(self, table: OrderedDict[str, _Value], key: str, value: _Value, limit: int) -> None:
        with self._lock:
            table[key] = value
            if len(table) > limit:
                table.popitem(last=False)
