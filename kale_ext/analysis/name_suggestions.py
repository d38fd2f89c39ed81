"""What an undefined name was probably meant to be."""

from collections.abc import Iterable

from kale_ext.model.diagnostic import Fix, nearest

_CUSTOMARY = {
    "np": "numpy",
    "pd": "pandas",
    "pl": "polars",
    "plt": "matplotlib.pyplot",
    "sns": "seaborn",
    "tf": "tensorflow",
    "xgb": "xgboost",
    "nx": "networkx",
    "px": "plotly.express",
}
# Not the whole standard library: `code`, `token` or `test` is more likely a variable.
_MODULES = {
    *("collections", "csv", "functools", "glob", "itertools", "json", "logging", "math", "os", "pathlib"),
    *("pickle", "random", "re", "shutil", "statistics", "subprocess", "sys", "tempfile", "time", "warnings"),
    *("joblib", "numpy", "pandas", "scipy", "sklearn", "torch"),
}


def fix_for_name(name: str, known: Iterable[str], cell: str | None, line: int | None) -> Fix | None:
    """A quick fix for an undefined name: its customary import, or else the nearest of the `known` names."""
    if name in _CUSTOMARY or name in _MODULES:
        statement = f"import {_CUSTOMARY[name]} as {name}" if name in _CUSTOMARY else f"import {name}"
        return Fix(f"Add '{statement}'", "import", cell, line, new=statement)
    meant = nearest(name, known)
    return Fix(f"Change to '{meant}'", "name", cell, line, name, meant) if meant else None
