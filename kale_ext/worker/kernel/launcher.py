"""Runs the program that a kernelspec names, up to the point at which its kernel would wait for a client."""

import importlib.util
import os
import runpy
import sys
from collections.abc import Callable

from kale_ext.worker.kernel.app import take_over


def launch(program: list[str], serve: Callable[[], object]) -> None:
    """Run a script, `-m MODULE` or `-c CODE`, with its arguments, and call `serve` once it has a kernel.

    A launcher of the user's own may set up the process, or have its own kernel class.
    """
    application = take_over(serve)
    if not program or program[:2] == ["-m", "ipykernel_launcher"]:
        spec = importlib.util.find_spec("ipykernel_launcher")
        sys.argv[:] = [(spec and spec.origin) or "ipykernel_launcher.py", *program[2:]]
        application.launch_instance()
    elif program[0] == "-m":
        sys.argv[:] = program[1:]
        _put_first_on_path(os.getcwd())
        runpy.run_module(program[1], run_name="__main__", alter_sys=True)
    elif program[0] == "-c":
        sys.argv[:] = ["-c", *program[2:]]
        _put_first_on_path("")
        exec(program[1], {"__name__": "__main__"})
    else:
        sys.argv[:] = program
        _put_first_on_path(os.path.dirname(os.path.realpath(program[0])))
        runpy.run_path(program[0], run_name="__main__")
    sys.exit("The kernelspec's program ended without starting ipykernel's application.")


def _put_first_on_path(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path.insert(0, folder)
