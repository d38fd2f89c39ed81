"""Library calls that open files in native code, wrapped so that their paths are known."""

import functools
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

Access = Literal["read", "write", "by mode"]
Listener = Callable[[str, Literal["read", "write", "append"]], None]

_FORMATS = "csv parquet ipc ndjson json avro excel ods delta"
_CALLS: dict[str, dict[Access, str]] = {
    "pyarrow": {"read": "input_stream", "write": "output_stream create_memory_map", "by mode": "memory_map"},
    "pyarrow.parquet": {
        "read": "read_table read_pandas read_metadata read_schema "
        "ParquetFile.__init__ ParquetDataset.__init__",
        "write": "write_table write_to_dataset write_metadata ParquetWriter.__init__",
    },
    "pyarrow.csv": {"read": "read_csv open_csv", "write": "write_csv"},
    "pyarrow.json": {"read": "read_json open_json"},
    "pyarrow.feather": {"read": "read_table read_feather", "write": "write_feather"},
    "pyarrow.orc": {"read": "read_table ORCFile.__init__", "write": "write_table ORCWriter.__init__"},
    "pyarrow.ipc": {"read": "open_file open_stream", "write": "new_file new_stream"},
    "pyarrow.dataset": {"read": "dataset parquet_dataset", "write": "write_dataset"},
    "polars": {
        "read": " ".join(f"read_{kind} scan_{kind}" for kind in _FORMATS.split())
        + " read_ipc_stream read_parquet_schema read_ipc_schema read_csv_batched",
        "write": " ".join(f"DataFrame.write_{kind} LazyFrame.sink_{kind}" for kind in _FORMATS.split()),
    },
    "h5py": {"by mode": "File.__init__"},
    "tables": {"by mode": "open_file"},
    "xarray": {"read": "open_dataset open_dataarray open_mfdataset open_zarr", "write": "Dataset.to_netcdf"},
    "dask.dataframe": {"read": "read_csv read_parquet read_json read_orc"},
    "cv2": {"read": "imread imreadmulti", "write": "imwrite"},
    "torch": {"write": "save"},
    "torch.jit": {"read": "load", "write": "save"},
    "torchvision.io": {"read": "read_file read_image decode_image read_video"},
    "safetensors.numpy": {"read": "load_file", "write": "save_file"},
    "safetensors.torch": {"read": "load_file", "write": "save_file"},
    "xgboost": {"read": "Booster.load_model DMatrix.__init__", "write": "Booster.save_model"},
    "lightgbm": {"read": "Booster.__init__ Dataset.__init__", "write": "Booster.save_model"},
    "catboost": {"read": "CatBoost.load_model Pool.__init__", "write": "CatBoost.save_model"},
    "onnxruntime": {"read": "InferenceSession.__init__"},
    "soundfile": {"by mode": "SoundFile.__init__"},
    "rasterio": {"by mode": "open"},
    "geopandas": {"read": "read_file", "write": "GeoDataFrame.to_file"},
    "lxml.etree": {"read": "parse"},
}
_PATH_KEYWORD = re.compile(r"\w*(file|path|source|dir)\w*|where|sink|dest|name|fname|f|fp|data|target")
_MAX_PATH_LENGTH = 1024


class NativeCalls:
    """Wraps the known calls of each library once it is imported, and tells a listener their paths."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._waiting = dict(_CALLS)

    def watch_new_modules(self) -> None:
        for name in self._waiting.keys() & sys.modules.keys():
            for access, paths in self._waiting.pop(name).items():
                for path in paths.split():
                    with suppress(AttributeError, TypeError):  # Another version, or a compiled class
                        self._wrap(name, path, access)

    def _wrap(self, module: str, path: str, access: Access) -> None:
        *classes, attribute = path.split(".")
        owner = functools.reduce(getattr, classes, sys.modules[module])
        original = getattr(owner, attribute)

        @functools.wraps(original)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self._note(access, arguments[len(classes) :], keywords)
            return original(*arguments, **keywords)

        # So that pickle finds it by name, and warnings that skip frames skip this one.
        watched.__module__, watched.__qualname__ = module, path
        setattr(owner, attribute, watched)

    def _note(self, access: Access, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """Report the paths in the first argument that has any."""
        named = (value for keyword, value in keywords.items() if _PATH_KEYWORD.fullmatch(keyword))
        candidates = map(paths_in, (*arguments[:2], *named))
        for path in next(filter(None, candidates), ()):
            self._listener(path, _access_by_mode(arguments, keywords) if access == "by mode" else access)


def _access_by_mode(
    arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Literal["read", "write", "append"]:
    """What a call does to its file, by a mode that is given as to `open`."""
    positional = arguments[1] if len(arguments) > 1 else "r"
    mode = str(keywords.get("mode") or positional)
    if mode[0] == "a" or "+" in mode:
        return "append"
    return "read" if mode[0] == "r" else "write"


def paths_in(value: object) -> list[str]:
    """The paths in a value that is a path, or a list of nothing but paths; else none."""
    items: Any = value if type(value) in (list, tuple) else (value,)
    if not all(issubclass(type(item), str | os.PathLike) for item in items):
        return []
    paths = map(os.fsdecode, items)
    return [
        path for path in paths if 0 < len(path) < _MAX_PATH_LENGTH and "\n" not in path and "\0" not in path
    ]
