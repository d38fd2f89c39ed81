"""The script behind the kfp-local engine: `python local_runner_main.py SCRIPT PACKAGE ARGUMENTS_FILE`.

It compiles, and gives the package to the SDK's local runner. Its standard input is a pipe from the parent
process: when that closes, the parent is gone, and this process ends with all that it started.
"""

import json
import os
import runpy
import shlex
import signal
import sys
import threading
import warnings
from pathlib import Path


def _exit_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os.killpg(0, signal.SIGKILL)


def main(script: str, package: str, arguments_file: str) -> None:
    threading.Thread(target=_exit_with_parent, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    from kfp import components, local

    runpy.run_path(script, run_name="__main__")
    warnings.simplefilter("ignore")  # For each task, that images, limits and display names do not apply
    sys.setrecursionlimit(20_000)  # The runner orders a chain of tasks by recursion.
    sys.executable = shlex.quote(sys.executable)  # It pastes this into a shell script.
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root="artifacts")
    try:
        components.load_component_from_file(package)(**json.loads(Path(arguments_file).read_bytes()))
    except RuntimeError as error:  # A task has failed, and has said why.
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
