"""The script that starts a worker: `main.py serve [POD_HOOKS]`, `forkserver IMPORTS` or `debug FOLDER`.

After that may come `--`, and what Python would run for a kernel: `-m ipykernel_launcher -f FILE`. The
executor writes to stdin, and `serve` replies on stdout. The script is run by path, since the kernel's Python
need not have this package installed.
"""

import sys

# Python put this folder first on the path, where our modules would hide the user's.
if __name__ == "__main__" and not getattr(sys.flags, "safe_path", False):
    del sys.path[0]

import importlib.util
import json
import os
from pathlib import Path


def _load_package() -> None:
    """Import `kale_ext` by its path. Its folder may hold other packages that are not for this Python."""
    spec = importlib.util.spec_from_file_location("kale_ext", Path(__file__).parent.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules["kale_ext"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


def main() -> None:
    """Check that this Python can run a worker, and start the task loop or the forkserver."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(
            f"The notebook's kernel runs Python {sys.version.split()[0]}, and kale-ext needs 3.11 or later."
        )
    if not importlib.util.find_spec("ipykernel"):
        command = f"{sys.executable} -m pip install ipykernel"
        sys.exit(f"The notebook's kernel lacks ipykernel. Install with: {command}")
    _load_package()
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    (role, *arguments), program = words[:end], words[end + 1 :]
    # The notebook's code is kept from using the executor's streams.
    requests = os.dup(0)
    replies = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    from kale_ext.worker.kernel.launcher import launch

    if role == "forkserver":
        from kale_ext.worker.forkserver import run_forkserver

        os.close(replies)
        launch(program, lambda: run_forkserver(requests, json.loads(arguments[0])))
    elif role == "debug":
        from kale_ext.worker.debugging.session import debug

        launch(program, lambda: debug(Path(arguments[0]), requests, replies))
    else:
        from kale_ext.worker.task_loop import new_part_runner, serve

        if arguments:
            from kale_ext.worker.pod.hooks import add_hooks

            add_hooks(Path(arguments[0]))
        launch(program, lambda: serve(new_part_runner(), requests, replies))


if __name__ == "__main__":
    main()
