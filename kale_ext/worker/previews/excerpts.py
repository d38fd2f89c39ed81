"""The first rows of tables, arrays, containers and other objects."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, product
from math import prod
from typing import Any

from kale_ext.model.value_preview import Excerpt
from kale_ext.worker.previews.texts import attributes_of, has_secret_name, items_of, library_and_name, text_of

MAX_ROWS = 5
MAX_COLUMNS = 20
MAX_ITEMS = 10
_LEFT_OUT = "…"


def excerpt_of(value: object, is_hidden: bool = False) -> Excerpt:
    """The start of any value. Its texts are neither cut nor searched for secrets yet.

    `is_hidden` says that the value has a secret's name.
    """
    if read := _READERS.get(library_and_name(value)):
        return read(value, is_hidden)
    text = text_of(value, is_hidden=is_hidden)
    found = items_of(value, MAX_ITEMS)
    if not found and text.startswith("<"):
        attributes = [each for each in attributes_of(value) if not each[0].startswith("_")]
        found = (len(attributes), attributes[:MAX_ITEMS]) if attributes else None
    if not found:
        return Excerpt(text=None if text.startswith("<") else text)
    length, items = found
    return Excerpt(
        length=length,
        index=[text_of(key, depth=1, quoted=False) for key, _ in items],
        rows=[[text_of(item, is_hidden=is_hidden or has_secret_name(key), depth=2)] for key, item in items],
    )


def _cell(value: object, dtype: str, is_hidden: bool) -> str:
    if type(value) is float and abs(value) < 1e7 and dtype.lower().endswith(("float32", "float16", "float")):
        value = float(f"{value:.7g}")  # The library has widened it, and so added digits.
    return text_of(value, is_hidden=is_hidden, depth=1, quoted=False)


def _table(
    shape: Sequence[int],
    columns: Iterable[tuple[object, object, Sequence[object]]],
    is_hidden: bool,
    index: Iterable[object] | None = None,
) -> Excerpt:
    """The excerpt of a frame or a series, given each column's title, type and first values."""
    excerpt = Excerpt(length=shape[0], width=shape[1] if len(shape) > 1 else None)
    labels = range(min(shape[0], MAX_ROWS)) if index is None else index
    excerpt.index = [text_of(label, depth=1, quoted=False) for label in labels]
    excerpt.rows = [[] for _ in excerpt.index]
    for title, dtype, values in columns:
        dtype_name, hides = str(dtype), is_hidden or has_secret_name(title)
        excerpt.columns.append("" if title is None else text_of(title, depth=1, quoted=False))
        excerpt.dtypes.append(dtype_name)
        for row, label, value in zip(excerpt.rows, excerpt.index, values, strict=True):
            row.append(_cell(value, dtype_name, hides or (index is not None and has_secret_name(label))))
    return excerpt


def _pandas(value: Any, is_hidden: bool) -> Excerpt:
    if not _are_known([value.index.dtype, *(value.dtypes.tolist() if value.ndim == 2 else [value.dtype])]):
        return Excerpt()
    head = value.iloc[:MAX_ROWS]
    series = islice(head.items(), MAX_COLUMNS) if value.ndim == 2 else [(head.name, head)]
    columns = ((title, each.dtype.name, list(each.array)) for title, each in series)
    return _table(value.shape, columns, is_hidden, _first_labels(head.index))


def _pandas_index(value: Any, is_hidden: bool) -> Excerpt:
    if not _are_known([value.dtype]):
        return Excerpt()
    return _table(value.shape, [(value.name, value.dtype.name, _first_labels(value))], is_hidden)


def _are_known(dtypes: list[object]) -> bool:
    """Whether pandas has the arrays of all these types. With another's, even a slice would run its code."""
    kinds = {id(type(dtype)): dtype for dtype in dtypes}
    return all(library_and_name(dtype)[0] in ("numpy", "pandas") for dtype in kinds.values())


def _first_labels(index: Any) -> list[object]:
    """One by one, as iterating over a MultiIndex converts its levels whole."""
    return [index[row] for row in range(min(len(index), MAX_ROWS))]


def _polars(value: Any, is_hidden: bool) -> Excerpt:
    def column(series: Any) -> tuple[object, object, list[object]]:
        count, dtype = min(len(series), MAX_ROWS), series.dtype
        # One nested cell may hold millions of items.
        values = [_LEFT_OUT] * count if dtype.is_nested() else [series[row] for row in range(count)]
        return series.name, dtype.base_type(), values

    shape = value.shape
    series = map(value.to_series, range(min(shape[1], MAX_COLUMNS))) if len(shape) == 2 else [value]
    return _table(shape, map(column, series), is_hidden)


def _arrow_cell(array: Any, row: int) -> object:
    kind = array.type
    if kind.num_fields or hasattr(kind, "extension_name"):
        return _LEFT_OUT
    if any(word in str(kind) for word in ("time", "duration", "interval")):  # `as_py` would import pandas.
        return array.slice(row, 1).to_string(skip_new_lines=True).strip("[], ")
    return array[row].as_py()


def _arrow(value: Any, is_hidden: bool) -> Excerpt:
    if hasattr(value, "num_columns"):
        shape = [value.num_rows, value.num_columns]
        arrays = [(value.field(at).name, value.column(at)) for at in range(min(shape[1], MAX_COLUMNS))]
    else:
        shape, arrays = [len(value)], [(None, value)]
    rows = range(min(shape[0], MAX_ROWS))
    columns = ((title, array.type, [_arrow_cell(array, row) for row in rows]) for title, array in arrays)
    return _table(shape, columns, is_hidden)


def _array(
    shape: Sequence[int], dtype: str, element: Callable[[tuple[int, ...]], object], is_hidden: bool
) -> Excerpt:
    """The first elements along the first axis. The other axes are flattened into columns."""
    if not shape:
        return Excerpt(text=_cell(element(()), dtype, is_hidden), dtype=dtype)
    rows = range(min(shape[0], MAX_ROWS))
    places = list(islice(product(*(range(min(size, MAX_COLUMNS)) for size in shape[1:])), MAX_COLUMNS))
    return Excerpt(
        dtype=dtype,
        length=shape[0],
        width=prod(shape[1:]) if len(shape) > 1 else None,
        columns=[",".join(map(str, place)) for place in places if place],
        index=list(map(str, rows)),
        rows=[[_cell(element((row, *place)), dtype, is_hidden) for place in places] for row in rows],
    )


def _numpy(value: Any, is_hidden: bool) -> Excerpt:
    if value.dtype.names and value.ndim == 1:
        names = value.dtype.names[:MAX_COLUMNS]
        columns = ((name, value.dtype[name].name, list(value[name][:MAX_ROWS])) for name in names)
        return _table([len(value), len(value.dtype.names)], columns, is_hidden)
    return _array(value.shape, value.dtype.name, value.__getitem__, is_hidden)


def _torch(value: Any, is_hidden: bool) -> Excerpt:
    dtype = str(value.dtype).removeprefix("torch.")
    # On other devices, a tensor may have no data, or compute it when it is read.
    if value.device.type not in ("cpu", "cuda", "mps") or str(value.layout) != "torch.strided":
        return Excerpt(dtype=dtype)
    data = value.detach()
    return _array(value.shape, dtype, lambda place: data[place].item(), is_hidden)


_ARROW_ARRAYS = "Boolean Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float Double String LargeString"
_ARROW_ARRAYS += " Date32 Date64 Timestamp Duration Decimal128 Dictionary Chunked"
_READERS: dict[tuple[str, str], Callable[[Any, bool], Excerpt]] = {
    (library, name): read
    for library, names, read in (
        ("pandas", ["DataFrame", "Series"], _pandas),
        (
            "pandas",
            [f"{kind}Index" for kind in ("", "Range", "Datetime", "Categorical", "Multi")],
            _pandas_index,
        ),
        ("polars", ["DataFrame", "Series"], _polars),
        ("pyarrow", ["Table", "RecordBatch", *(f"{kind}Array" for kind in _ARROW_ARRAYS.split())], _arrow),
        ("numpy", ["ndarray", "memmap", "matrix", "recarray"], _numpy),
        ("torch", ["Tensor", "Parameter"], _torch),
    )
    for name in names
}
"""By library and exact type. A subclass may override anything, so it counts as any other object."""
