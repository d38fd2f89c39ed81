"""Ports for servers that must be told one, and bind it only later."""

import os
import socket
from itertools import cycle

# Below the range from which systems give ports to connections, and apart for each of pytest's workers:
# a port from `bind(0)` can be taken by any process between its release and its use.
_EACH = 500
_FIRST = 20_000 + _EACH * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 16)
_PORTS = cycle(_FIRST + (os.getpid() + offset) % _EACH for offset in range(_EACH))


def free_port():
    for _ in range(_EACH):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port := next(_PORTS)))
            except OSError:
                continue
        return port
    raise OSError(f"The {_EACH} ports from {_FIRST} are all in use.")
