"""The script that a kernelspec's wrapper reaches in place of its kernel. See `wrapper.py`.

It is copied into a folder of its own, and run by the kernel's Python, which may be any Python 3. It either
describes that Python, or replaces it with a worker.
"""

import json
import os
import signal
import socket
import sys


def _first_environment() -> "dict[str, str]":
    """The environment that this process was started with. A kernel has changed it by now."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environ)
    return {name: text for name, _, text in entries if name}


def _main(script: str) -> None:
    folder = os.path.dirname(script)
    with open(os.path.join(folder, "request.json"), "rb") as file:
        request = json.load(file)
    environment = _first_environment()
    if environment.get("PYTHONSTARTUP") == script:
        del environment["PYTHONSTARTUP"]
        environment.update(request["replaced_variables"])
    if request["worker"] is None:
        answer = {
            "python": sys.executable,
            "arguments": getattr(sys, "orig_argv", sys.argv)[1:],
            "environment": environment,
        }
        with open(os.path.join(folder, "answer.part"), "w") as part:
            json.dump(answer, part)
        os.replace(part.name, os.path.join(folder, "answer.json"))
        os._exit(0)
    with socket.socket(socket.AF_UNIX) as executor:
        executor.connect(os.path.join(folder, "streams"))
        streams = socket.recv_fds(executor, 1, 3)[1]
    if not streams:
        os._exit(1)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A kernel ignores it, and that would be inherited.
    os.execve(sys.executable, [sys.executable, *request["worker"]], environment | request["variables"])


if __name__ == "__main__":
    _main(__file__)
