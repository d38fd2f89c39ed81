"""Kubeflow Kale, in an environment of its own."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from benchmarks.environments import python_with
from benchmarks.measuring import Sample, require, run_command, sampling

VERSION = "2.3.0"
_SCRIPT = Path(__file__).with_name("inside_peer.py").absolute()
_ASK_VERSION = "from importlib.metadata import version; print(version('kubeflow-kale'))"


class Peer:
    def __init__(self, python: Path | None) -> None:
        """Without a `python`, an environment is made in the user's cache when it is first needed."""
        self._given = python

    @cached_property
    def _python(self) -> Path:
        python = self._given.absolute() if self._given else python_with("kubeflow-kale", VERSION)
        version = run_command([python, "-I", "-c", _ASK_VERSION], Path.cwd(), weigh=False)[1].strip()
        require(version == VERSION, f"{python} has kubeflow-kale {version}, not {VERSION}.")
        return python

    def compile(self, notebook: Path, weigh: bool) -> Sample:
        command: list[str | Path] = [self._python, "-I", _SCRIPT, "compile", "--nb", notebook.name]
        return run_command(command, notebook.parent, weigh, _without_cluster(notebook.parent))[0]

    @contextmanager
    def analyser(self, folder: Path) -> Iterator[Callable[[Path, int, bool], Sample]]:
        """One warm process. The function takes a notebook, its number of steps, and whether to weigh."""
        log, pipe = folder / "peer.log", subprocess.PIPE
        command: list[str | Path] = [self._python, "-I", _SCRIPT, "analyse"]
        with (
            log.open("w") as errors,
            subprocess.Popen(
                command,
                cwd=folder,
                env=_without_cluster(folder),
                stdin=pipe,
                stdout=pipe,
                stderr=errors,
                text=True,
            ) as process,
        ):

            def analyse(notebook: Path, steps: int, weigh: bool) -> Sample:
                assert process.stdin and process.stdout
                with sampling(process.pid, weigh) as sample:
                    print(notebook, file=process.stdin, flush=True)
                    line = process.stdout.readline()
                require(line, f"Kale's analysis failed: {log.read_text()[-1000:]}")
                answer = json.loads(line)
                require(answer["steps"] == steps, f"Kale found {answer['steps']} steps, not {steps}.")
                return Sample(answer["seconds"], sample.peak)

            yield analyse


def _without_cluster(folder: Path) -> dict[str, str]:
    """Nothing is inherited, so Kale finds no cluster's address and no credentials."""
    return {"PATH": os.defpath, "HOME": str(folder), "KUBECONFIG": str(folder / "none"), "LANG": "C.UTF-8"}
