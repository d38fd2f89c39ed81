"""Runs Kubeflow Kale with the network shut. This is a script for the peer's Python, which lacks kale-ext.

`compile ARGUMENTS` is the `kale` command. `analyse` reads a notebook's path from each line of its
input, and answers with a line of JSON.
"""

import json
import sys
import time
from contextlib import redirect_stdout
from importlib import import_module


def _refuse_network(event: str, arguments: tuple[object, ...]) -> None:
    # Inside a pod, Kale asks the cluster for its PodDefaults. It carries on when that fails.
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        raise PermissionError("The benchmark keeps Kale off the network.")


def _analyse() -> None:
    processor = import_module("kale.processors").NotebookProcessor
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):
            # Reading and validating the file is left out of Kale's time, though it is part of ours.
            opened = processor(line.strip())
            start = time.perf_counter()
            opened.to_pipeline()
            seconds = time.perf_counter() - start
        print(json.dumps({"seconds": seconds, "steps": len(list(opened.pipeline.steps))}), flush=True)


if __name__ == "__main__":
    sys.addaudithook(_refuse_network)
    if sys.argv.pop(1) == "analyse":
        _analyse()
    else:
        import_module("kale.cli").main()
