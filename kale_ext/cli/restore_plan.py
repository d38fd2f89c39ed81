"""The program that plans a restore for `%kale`: a request comes in as JSON, and a `Restore` goes out."""

import json
import sys
from argparse import Namespace

from kale_ext.api.pipeline import Pipeline
from kale_ext.cli.assignments import parameters_of
from kale_ext.model.diagnostic import did_you_mean
from kale_ext.model.errors import KaleError, UsageError
from kale_ext.util.json_codec import encode


def cell_named(name: str, pipeline: Pipeline) -> str:
    """The id of the cell with this number or id, or of the last cell of the step with this name."""
    cells = [cell["id"] for cell in pipeline.content["cells"]]
    steps = {cell.step: cell.id for cell in pipeline.document.own_cells() if cell.step}
    if name.isdecimal() and 1 <= int(name) <= len(cells):
        return str(cells[int(name) - 1])
    if name in steps or name in cells:
        return steps.get(name, name)
    choices = f"Give a number from 1 to {len(cells)}, a cell's id or a step's name."
    raise UsageError(f"There is no cell or step '{name}'. {did_you_mean(name, steps) or choices}")


def main() -> None:
    request = json.load(sys.stdin)
    try:
        pipeline = Pipeline.open(request["notebook"])
        cell = cell_named(request["to"], pipeline) if request["to"] else None
        parameters = parameters_of(Namespace(**request["flags"]))
        restore = pipeline.plan_restore(parameters, cell=cell, cache=request["cache"])
    except KaleError as error:
        sys.exit(str(error))
    json.dump(encode(restore), sys.stdout)


if __name__ == "__main__":
    main()
