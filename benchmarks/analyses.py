"""`detect_dependencies`, `check` and `compile`: the work that runs no notebook code."""

import json
import shutil
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks import workloads
from benchmarks.measuring import Sample, Series, interleave, program, require, run_command
from benchmarks.rows import Row, Setup, cost, megabytes, time_ratio
from benchmarks.server import Server, running_server
from benchmarks.workloads import Cells

_STEPS = 200
# Analysis starts again just above an edit, so its place matters. These lie evenly, and in no order.
_EDITED = (100, 20, 160, 60, 180, 40, 140, 80, 120)
_EDITED_AT_TOP = 2


class _Editor:
    """Sends the server a notebook as the sidebar does, and checks each answer."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._variants = count()
        self._variant = 0
        self._cells: Cells = []

    def open_unseen(self, weigh: bool) -> Sample:
        self._variant = next(self._variants)
        self._cells = workloads.renamed(workloads.chain(_STEPS), self._variant)
        return self._detect(weigh)[0]

    def edit(self, steps: tuple[int, ...], weigh: bool) -> Sample:
        """The middle one of the times that these edits take, one after another."""
        self.open_unseen(weigh=False)
        samples = [self._add_edge(f"s{step}", weigh) for step in steps]
        return sorted(samples, key=lambda sample: sample.seconds)[len(samples) // 2]

    def _add_edge(self, step: str, weigh: bool) -> Sample:
        variable = f"frame_v{self._variant}_0"
        self._cells = [
            (tags, f"{source}\nrows = len({variable})" if f"step:{step}" in tags else source)
            for tags, source in self._cells
        ]
        sample, analysis = self._detect(weigh)
        edges = [(edge["source"], edge["target"], edge["variables"]) for edge in analysis["edges"]]
        require(
            any(e[:2] == ("s0", step) and variable in e[2] for e in edges), f"The edit of {step} was missed."
        )
        return sample

    def _detect(self, weigh: bool) -> tuple[Sample, Any]:
        params = {"path": "chain200.ipynb", "notebook": workloads.notebook("chain200", self._cells)}
        sample, analysis = self._server.call("detect_dependencies", params, weigh)
        _require_sound(analysis, self._cells)
        return sample, analysis


def detect(setup: Setup) -> list[Row]:
    notebook = workloads.write(setup.folder, "chain200", workloads.chain(_STEPS))
    with running_server(setup.folder) as server, setup.peer.analyser(setup.folder) as analyse:
        editor = _Editor(server)
        unseen, edited, edited_at_top, kale = interleave(
            setup.rounds,
            editor.open_unseen,
            partial(editor.edit, _EDITED),
            partial(editor.edit, (_EDITED_AT_TOP,)),
            partial(analyse, notebook, _STEPS),
        )
    return [
        _speed_up("`detect_dependencies` chain200, cells never seen", unseen, kale, at_least=20),
        _speed_up("the same, after editing one cell", edited, kale, at_least=100),
        _speed_up("the same, with the edit at the top (the worst place)", edited_at_top, kale, at_least=100),
    ]


def check(setup: Setup) -> list[Row]:
    small, large = interleave(
        setup.rounds, *(partial(_check, setup.folder, n) for n in (_STEPS, 10 * _STEPS))
    )
    less, more = small.weighed.peak.tree, large.weighed.peak.tree
    return [
        time_ratio("`check` chain2000: time", large, "chain200", small, at_most=12),
        Row(
            "`check` chain2000: memory",
            megabytes(more),
            f"chain200 {megabytes(less)}",
            more / less,
            "at most",
            12,
        ),
    ]


def compile_package(setup: Setup) -> list[Row]:
    cells = workloads.chain(_STEPS)
    notebook = workloads.write(setup.folder, "chain200", cells)

    def package(by_peer: bool, weigh: bool) -> Sample:
        shutil.rmtree(setup.folder / ".kale", ignore_errors=True)
        if by_peer:
            sample = setup.peer.compile(notebook, weigh)
        else:
            sample, _ = run_command([program("kale-ext"), "compile", notebook], setup.folder, weigh)
        written = "".join(path.read_text(encoding="utf-8") for path in setup.folder.glob(".kale/*.yaml"))
        lacking = [name for name in workloads.step_names(cells) if f"comp-{name}-step:" not in written]
        require(not lacking, f"{'Kale' if by_peer else 'kale-ext'} left out the steps {lacking[:3]}.")
        return sample

    ours, kale = interleave(setup.rounds, partial(package, False), partial(package, True))
    return [time_ratio("`compile` chain200", ours, "`kale --nb`", kale, at_most=0.2)]


def _check(folder: Path, steps: int, weigh: bool) -> Sample:
    notebook = workloads.write(folder, f"chain{steps}", cells := workloads.chain(steps))
    sample, printed = run_command([program("kale-ext"), "check", notebook, "--json"], folder, weigh)
    _require_sound(json.loads(printed), cells)
    return sample


def _require_sound(analysis: dict[str, Any], cells: Cells) -> None:
    names = workloads.step_names(cells)
    require([step["name"] for step in analysis["steps"]] == names, "The analysis gave other steps.")
    require(all(step["ins"] for step in analysis["steps"][1:]), "The analysis missed what a step reads.")
    require(analysis["steps"][-1]["metrics"], "The analysis missed the metric.")
    require(not analysis["diagnostics"], f"The analysis complains: {analysis['diagnostics'][:1]}")


def _speed_up(work: str, ours: Series, kale: Series, at_least: float) -> Row:
    times, samples = kale.seconds / ours.seconds, {"ours": ours, "against": kale}
    return Row(
        work,
        cost(ours),
        f"Kale's analysis {cost(kale)}",
        times,
        "at least",
        at_least,
        "times faster",
        samples,
    )
