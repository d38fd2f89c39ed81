"""A slow function for notebooks, whose log tells which Dask worker ran each call."""

# Traces see neither `_data` nor `__pycache__`, so a call can be reused although it logs.
_CELLS = """\
--- imports
import os, time
--- functions
def slow(x, first=False):
    if worker := os.environ._data.get(b"WORKER", b"").decode():
        with open("LOG", "a") as log:
            print(x, worker, file=log)
        for _ in range(1200):  # The first turn lasts until the other worker has begun one.
            if not first or {line.split()[-1] for line in open("LOG")} == {"a", "b"}:
                break
            time.sleep(0.05)
        time.sleep(0.3)
    return 2 * x
"""


class SlowCalls:
    def __init__(self, folder):
        self._log = folder / "__pycache__" / "calls"
        self._log.parent.mkdir()
        self.cells = _CELLS.replace("LOG", str(self._log))
        """The cells that define `slow`, to start a notebook with."""

    def made(self):
        """The argument and the worker of each call so far."""
        return [(int(x), worker) for x, worker in map(str.split, self._log.read_text().splitlines())]
