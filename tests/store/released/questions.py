"""How a store is asked. `make_store.py` asks the old release in this way, and the test asks today's code."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from html.parser import HTMLParser
from pathlib import Path

from kale_ext.cli.main import main


def command(line):
    """The exit status and the JSON of a command, run in the current folder."""
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()):
        status = main([*line.split(), "--json"])
    return {"status": status, "json": json.loads(printed.getvalue().replace(str(Path.cwd()), "<project>"))}


def page_text(run):
    """The words of a run's HTML report. The markup around them is free to change."""
    command(f"report analysis.ipynb --run {run} -o page.html")
    reader = _TextReader()
    reader.feed(Path("page.html").read_text(encoding="utf-8"))
    Path("page.html").unlink()
    return " ".join(" ".join(reader.texts).split())


def variables(pipeline, run):
    return [f"{v.name} {v.step} {v.type} {v.size}" for v in pipeline.variables(run)]


def probe(expression, name, value):
    """The text of an expression's result, with `name` bound to a loaded value."""
    return repr(eval(expression, {name: value}))


class _TextReader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.texts = []

    def handle_data(self, data):
        if not self.cdata_elem:  # Else it is a style sheet or a script.
            self.texts.append(data)
