"""A value's bytes in each format. Each writer raises UnfitError for a value that its format cannot hold."""

import csv
import io
import json
import math
import pickle
import pprint
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from types import FunctionType
from typing import Any

from kale_ext.util.dependencies import public_cloudpickle
from kale_ext.worker.value_files.json_data import fields_of, json_data
from kale_ext.worker.value_files.tables import (
    Table,
    UnfitError,
    flattened,
    has_labels,
    is_a,
    library_table,
    pandas_frame,
    polars_frame,
)

_PICKLE_PROTOCOL = 5


def as_csv(value: Any, name: str) -> bytes:
    data = _csv_with("\n", value, name)
    # Before Python 3.13, a cell's carriage return is quoted only if the rows end in one too.
    return _csv_with("\r\n", value, name) if b"\r" in data else data


def _csv_with(line_end: str, value: Any, name: str) -> bytes:
    if (frame := pandas_frame(value, name)) is not None:
        flat = flattened(frame).copy(deep=False)
        for number, dtype in enumerate(flat.dtypes):
            if dtype.kind == "O":  # pandas would write a nested value's repr, which may be cut short.
                column = flat.iloc[:, number]
                if any(map(_is_nested, column)):
                    flat.isetitem(number, column.map(_csv_cell))
        return str(flat.to_csv(index=False, lineterminator=line_end)).encode()
    frame = polars_frame(value, name)
    if frame is not None:
        with suppress(Exception):  # Polars writes no nested column, and no duration.
            return str(frame.write_csv()).encode()
    table, text = _table_of(value, name), io.StringIO()
    writer = csv.writer(text, lineterminator=line_end)
    writer.writerow(table.names)
    writer.writerows(map(_csv_cell, row) for row in table.rows())
    return text.getvalue().encode()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, float) and math.isinf(value):
        return float(value)
    try:
        plain = json_data(value)
    except UnfitError:
        raise UnfitError(f"a cell cannot hold the type {type(value).__name__}") from None
    return json.dumps(plain, ensure_ascii=False) if isinstance(plain, list | dict) else plain


def as_parquet(value: Any, name: str) -> bytes:
    file = io.BytesIO()
    if (frame := polars_frame(value, name)) is not None:
        frame.write_parquet(file)
    elif (frame := pandas_frame(value, name)) is not None and (
        find_spec("pyarrow") or find_spec("fastparquet")
    ):
        frame.to_parquet(file, index=has_labels(frame))
    elif find_spec("pyarrow"):
        import pyarrow
        import pyarrow.parquet

        if not isinstance(value, pyarrow.Table):
            table = _table_of(value, name)
            value = pyarrow.table([pyarrow.array(each) for each in table.columns], names=table.names)
        pyarrow.parquet.write_table(value, file)
    else:
        raise UnfitError("the notebook's kernel lacks pyarrow, which you can install there")
    return file.getvalue()


def _table_of(value: Any, name: str) -> Table:
    """Any value as a table. One without names of its own has one column, `name`, or numbered ones."""
    if table := library_table(value, name):
        return table
    if is_a(value, "numpy", "ndarray"):
        if value.ndim > 2:
            raise UnfitError(f"it has {value.ndim} dimensions")
        if value.ndim == 2:
            plain = value.A if is_a(value, "numpy", "matrix") else value  # Its rows have two dimensions.
            return Table(list(map(str, range(value.shape[1]))), list(plain.T))
        return Table([name], [value.reshape(-1)])
    if items := (value if isinstance(value, Mapping) else fields_of(value)):
        columns = list(items.values())
        if not any(map(_is_nested, columns)):
            return Table(list(map(str, items)), [[each] for each in columns])
        if all(map(_is_list, columns)) and len(set(map(len, columns))) == 1:
            return Table(list(map(str, items)), columns)
        raise UnfitError("its items are neither single values nor lists of one length")
    if _is_list(value):
        return _table_of_rows(list(value), name)
    if _is_nested(value):
        raise UnfitError("it is not a table")
    _csv_cell(value)
    return Table([name], [[value]])


def _table_of_rows(rows: list[Any], name: str) -> Table:
    if not any(map(_is_nested, rows)):
        return Table([name], [rows])
    records = [row if isinstance(row, Mapping) else fields_of(row) or None for row in rows]
    if all(record is not None for record in records):
        keys = list(dict.fromkeys(key for record in records for key in record or ()))
        return Table(list(map(str, keys)), [[(record or {}).get(key) for record in records] for key in keys])
    if all(map(_is_list, rows)) and len(set(map(len, rows))) == 1:
        return Table(list(map(str, range(len(rows[0])))), list(zip(*rows, strict=True)))
    raise UnfitError("its items are not rows of one kind and length")


def _is_list(value: object) -> bool:
    is_array = is_a(value, "numpy", "ndarray") or is_a(
        value, "pandas", "Index", "api.extensions.ExtensionArray"
    )
    return is_array or isinstance(value, list | tuple | range)


def _is_nested(value: object) -> bool:
    if value is None or isinstance(value, str | int | float):
        return False
    return (hasattr(value, "__len__") and not isinstance(value, bytes)) or bool(fields_of(value))


def as_json(value: Any, name: str) -> bytes:
    frame = pandas_frame(value, name)
    data = json_data(frame if frame is not None and has_labels(frame) else value)
    # Half a surrogate pair has no UTF-8 form, and its escape is valid JSON.
    return f"{json.dumps(data, ensure_ascii=False, allow_nan=False)}\n".encode(errors="backslashreplace")


def as_pickle(value: Any, name: str) -> bytes:
    """A pickle that needs no kale-ext. It needs cloudpickle only for the notebook's classes and functions."""
    file = io.BytesIO()
    try:
        _PlainPickler(file, _PICKLE_PROTOCOL).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        file = io.BytesIO()
        _dump_with_code(value, file)
    return file.getvalue()


def _package_of(value: object) -> str:
    """The package of a class or function. Empty for other values, whose classes are pickled with them."""
    return (value.__module__ or "").partition(".")[0] if isinstance(value, type | FunctionType) else ""


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if _package_of(value) in ("__main__", "kale_ext"):
            raise pickle.PicklingError
        return NotImplemented


def _dump_with_code(value: object, file: io.BytesIO) -> None:
    with public_cloudpickle() as cloudpickle:

        class CodePickler(cloudpickle.Pickler):  # type: ignore[misc, name-defined]
            def reducer_override(self, value: object) -> Any:
                if _package_of(value) == "kale_ext":
                    raise UnfitError("it holds an object of kale-ext's")
                return super().reducer_override(value)

        CodePickler(file, _PICKLE_PROTOCOL).dump(value)


def as_text(value: Any, name: str) -> bytes:
    """The value for a person to read. Libraries shorten their large values, as in a notebook."""
    is_container = isinstance(value, dict | list | tuple | set)
    text = pprint.pformat(value, width=100, sort_dicts=False) if is_container else str(value)
    return f"{text}\n".encode(errors="backslashreplace")


WRITERS: dict[str, Callable[[Any, str], bytes]] = {
    "csv": as_csv,
    "parquet": as_parquet,
    "json": as_json,
    "pickle": as_pickle,
    "text": as_text,
}
