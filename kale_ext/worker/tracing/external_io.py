"""What makes a part uncacheable, as no trace shows its result: the network, databases and other programs."""

import os
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

NETWORK = "uses the network"
_DATABASE = "uses a database"
_PROGRAM = "runs a shell command or another program"

EVENTS = frozenset(
    {"socket.connect", "socket.bind", "socket.sendto", "socket.getaddrinfo", "sqlite3.connect"}
    | {"subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.forkpty", "os.startfile"}
)
# Libraries run these to learn about the machine, or to typeset a label.
_PROBES = frozenset(
    {"lscpu", "uname", "sysctl", "nproc", "wmic", "ver", "file", "ldconfig", "gcc", "ld", "objdump"}
    | {"fc-list", "system_profiler", "nvidia-smi", "latex", "dvipng", "kpsewhich"}
)
# They connect in native code, which raises no audit event.
_CLIENTS = dict.fromkeys(
    [
        "duckdb",
        "_duckdb",
        "psycopg",
        "psycopg2",
        "pyodbc",
        "cx_Oracle",
        "MySQLdb",
        "mariadb",
        "pymssql",
        "ibm_db",
        "connectorx",
        "apsw",
        "turbodbc",
        "adbc_driver_manager",
        "chdb",
        "lmdb",
        "plyvel",
        "lancedb",
    ],
    _DATABASE,
) | dict.fromkeys(("grpc", "pycurl", "zmq", "confluent_kafka", "curl_cffi", "hf_xet", "obstore"), NETWORK)


def reason_for_event(event: str, arguments: tuple[Any, ...], by_user: bool) -> str:
    """Why one of the audit `EVENTS` makes the part uncacheable; empty if it is harmless."""
    if event == "sqlite3.connect":
        return "" if arguments[0] in (":memory:", "") else _DATABASE
    if event.startswith("socket."):
        # multiprocessing talks to its own processes through sockets.
        address = repr(arguments[1:2])
        return "" if "pymp-" in address or "listener-" in address else NETWORK
    if event == "subprocess.Popen" and not by_user:
        words = arguments[1] if isinstance(arguments[1], list | tuple) else [arguments[1]]
        if words and os.path.basename(os.fsdecode(words[0])) in _PROBES:
            return ""
    return _PROGRAM


def reason_for_clients(values: Iterable[object], newly_imported: Iterable[str]) -> str:
    """Why the part is uncacheable if it imported a native client, or has a name for one; else empty."""
    if not any(name in sys.modules for name in _CLIENTS):
        return ""
    packages = {*newly_imported, *(module_of(value).partition(".")[0] for value in values)}
    return next((f"{reason} ({name})" for name, reason in _CLIENTS.items() if name in packages), "")


def module_of(value: object) -> str:
    """The name of a module, or of the module that defines a function, a class or another value's type."""
    kind = type(value)
    if kind is ModuleType:
        return str(vars(value).get("__name__"))
    return str((value if kind in (FunctionType, type(len), type) else kind).__module__)
