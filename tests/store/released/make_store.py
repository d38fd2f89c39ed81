"""Writes `project.tar.xz` and `answers.json.xz`: a project that release 67c94d2 ran, and what it said of it.

Run this with the Python of a checkout of that commit, which needs PyTorch too:

    python make_store.py NEW_FOLDER

Records hold the paths of that folder and of the Python, and are signed, so choose paths that may be
published. The archive has the signing key that the runs made, which serves for nothing else.
"""

import json
import lzma
import os
import subprocess
import sys
import tarfile
import time
from pathlib import Path

HERE = Path(__file__).absolute().parent
sys.path.append(str(HERE.parents[1]))

import questions  # noqa: E402
from kale_ext.service.history import read_log  # noqa: E402

from kale_ext import Pipeline  # noqa: E402
from support.notebooks import write_notebook  # noqa: E402

SEARCH = {
    "parameters": [{"name": "rate", "parameterType": "discrete", "feasibleSpace": {"list": ["0.1", "0.2"]}}],
    "objective": {"type": "minimize", "objectiveMetricName": "loss", "additionalMetricNames": ["score"]},
    "algorithm": {"algorithmName": "grid"},
    "parallelTrialCount": 1,
}
PROBES = {
    "add_offset": "add_offset(1), add_offset(1, 3, power=2), add_offset.__qualname__",
    "counter": "counter[0](), counter[1]()",
    "square": "square(3), square(5), square.cache_info()",
    "shape": "shape, shape.area(), shape.label, type(shape).__base__.__abstractmethods__",
    "colours": "colours, [colours[type(key)(2)] for key in colours]",
    "tally": "type(tally).__name__, tally, tally.title",
    "scale": "type(scale).__module__, scale(2)",
    "numbers": "list(numbers)",
    "shared": "shared, shared['first'] is shared['second']",
    "standard": "standard['prices'].update(jam=3), standard['keys'], standard['proxy'], standard['amount'], "
    "standard['note'].name, standard['note'].closed, standard['lock'].acquire(), standard['weak']()",
    "by_name": "by_name['environ'] is __import__('os').environ, by_name['nan'] is __import__('math').nan, "
    "by_name['module'].__name__, by_name['seed'] is __import__('random').seed",
    "ours": "ours[0] is __import__('kale_ext').log_metric, ours[1] is __import__('kale_ext').UsageError, "
    "ours[2:]",
    "log": "log is __import__('kale_ext').log_metric",
    "arrays": "arrays['grid'].fill(7), arrays['things'].fill(8), arrays['raw'].reverse(), "
    "[arrays[view].tolist() for view in ('column', 'tail', 'bytes')]",
    "large": "large.shape, large.dtype.name, float(large.sum())",
    "frame": "frame.to_dict(), frame['kind'].dtype.name",
    "callbacks": "callbacks[0](1)",
}
TENSOR_PROBE = (
    "tensors['weights'].grad.tolist(), tensors['array'].fill(5), tensors['of_array'].tolist(), "
    "tensors['of_tensor'].fill(6), tensors['plain'].tolist()"
)


def killed_run():
    words = [sys.executable, "-m", "kale_ext", "run", "analysis.ipynb", "-p", "mode=hang"]
    with subprocess.Popen(words) as process:
        while not Path("hanging").exists():
            assert process.poll() is None
            time.sleep(0.1)
        time.sleep(1)  # For the record to show the step as running
        process.kill()
    time.sleep(1)  # For the step's process to end
    Path("hanging").unlink()
    return Pipeline.open("analysis.ipynb").runs()[0].id


def make_runs():
    def run(**parameters):
        return Pipeline.open("analysis.ipynb").run(parameters, workers=1).id

    runs = {"succeeded": run(), "cached": run(), "failed": run(mode="fail"), "crashed": run(mode="crash")}
    runs["killed"] = killed_run()
    assert Pipeline.open("analysis.ipynb").sweep().status == "succeeded"
    Pipeline.open("analysis.ipynb").collect("evidence", runs["failed"])
    assert Pipeline.open("tensors.ipynb").run().status == "succeeded"
    return runs


def ask(runs):
    pipeline = Pipeline.open("analysis.ipynb")
    lines = {
        "plan": "check analysis.ipynb",
        "runs": "runs analysis.ipynb --trials",
        "compare": f"runs analysis.ipynb --compare {runs['succeeded']} {runs['failed']} {runs['killed']}",
        "lineage of a metric": f"lineage analysis.ipynb score --run {runs['succeeded']}",
        "lineage of a cached variable": f"lineage analysis.ipynb frame --run {runs['cached']}",
        "diagnose evidence": "diagnose evidence",
        "sweeps": "sweeps analysis.ipynb",
        "trial table": "sweeps analysis.ipynb last",
        "trial series": f"sweeps analysis.ipynb last --trial {first_trial()}",
        "gc": "gc analysis.ipynb --dry-run --max-size 1kB",
    }
    for kind, run in runs.items():
        lines[f"diagnose {kind}"] = f"diagnose analysis.ipynb --run {run}"
    for kind in ("succeeded", "failed", "killed"):
        lines[f"report {kind}"] = f"report analysis.ipynb --run {runs[kind]} -o ../report.html"
    tensors = Pipeline.open("tensors.ipynb").load("tensors")
    return {
        "python": list(sys.version_info[:2]),
        "runs": runs,
        "commands": {name: {"line": line, **questions.command(line)} for name, line in lines.items()},
        "pages": {kind: questions.page_text(run) for kind, run in runs.items()},
        "variables": {kind: questions.variables(pipeline, run) for kind, run in runs.items()},
        "logs": {
            kind: {step: read_log(pipeline.path, run, step) for step in ("change", "train")}
            for kind, run in runs.items()
        },
        "values": {
            name: [expression, questions.probe(expression, name, pipeline.load(name, runs["succeeded"]))]
            for name, expression in PROBES.items()
        },
        "tensors": [TENSOR_PROBE, questions.probe(TENSOR_PROBE, "tensors", tensors)],
    }


def first_trial():
    return questions.command("sweeps analysis.ipynb last")["json"]["trials"][0]["name"]


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if "__pycache__" in member.name else member


def main():
    root = Path(sys.argv[1]).absolute()
    (root / "project").mkdir(parents=True)
    os.chdir(root / "project")
    os.environ["KALE_EXT_KEY_FILE"] = str(root / "key")
    for section in (HERE / "notebooks.txt").read_text().split("=== ")[1:]:
        name, _, text = section.partition("\n")
        write_notebook(Path.cwd(), text, name, **({"katib_metadata": SEARCH} if "analysis" in name else {}))
    runs = make_runs()
    with tarfile.open(HERE / "project.tar.xz", "w:xz") as archive:
        for name in ("key", "project"):
            archive.add(root / name, name, filter=without_owner)
    (HERE / "answers.json.xz").write_bytes(lzma.compress(json.dumps(ask(runs), indent=1).encode()))


if __name__ == "__main__":
    main()
