"""What the native data sets of XGBoost and LightGBM hold. They cannot be pickled, but can write a file."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kale_ext.worker.serialization.stdlib import UnpicklableError


def matrix_contents(matrix: Any) -> tuple[object, ...]:
    """All that an `xgboost.DMatrix` holds."""
    with _scratch_file() as path:
        matrix.save_binary(path)
        with open(path, "rb") as file:
            return (file.read(),)


def dataset_contents(dataset: Any) -> tuple[object, ...]:
    """The attributes of a `lightgbm.Dataset`, and last its bins, which the first training makes."""
    attributes = {name: value for name, value in vars(dataset).items() if name != "_handle"}
    if dataset._handle is None:
        return *attributes.items(), None
    if dataset.init_score is not None or dataset._predictor or getattr(dataset, "position", None) is not None:
        raise UnpicklableError("a lightgbm.Dataset with initial scores or positions")  # Its file lacks them.
    with _scratch_file() as path, _silencing_lightgbm():
        dataset.save_binary(path)
        with open(path, "rb") as file:
            return *attributes.items(), file.read()


def fill_dataset(dataset: Any, contents: Any) -> None:
    """Give a `lightgbm.Dataset` what `dataset_contents` found."""
    *attributes, bins = contents
    dataset._free_handle()
    vars(dataset).update(attributes)
    if bins is not None:
        with _scratch_file() as path, _silencing_lightgbm():
            with open(path, "wb") as file:
                file.write(bins)
            loaded = type(dataset)(path, params=dataset.params).construct()
        dataset._handle, loaded._handle = loaded._handle, None


@contextmanager
def _scratch_file() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        yield os.path.join(folder, "data")


class _Silence:
    def __getattr__(self, method: str) -> Any:
        return lambda message: None


@contextmanager
def _silencing_lightgbm() -> Iterator[None]:
    module = vars(sys.modules["lightgbm.basic"])
    logger, module["_LOGGER"] = module["_LOGGER"], _Silence()
    try:
        yield
    finally:
        module["_LOGGER"] = logger
