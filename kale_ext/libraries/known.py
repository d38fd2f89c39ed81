"""The table of what is known to be safe about libraries. Analysis, the executors and the worker share it.

A library without a row is *unknown*: its calls may keep state, change other libraries, look at the
notebook's variables and act on the outside world. The worker then watches what the library does, and takes a
shortcut only where it has seen that to be safe. So a missing row costs time, and never correctness.

A row vouches that the library's ordinary calls, which give a result, change nothing in the library that a
later call could notice. The calls that do set something up are still watched: see
`worker/library_state/`.
"""

import sys
from dataclasses import dataclass, field
from typing import Literal

GENERATORS = ("random", "numpy", "torch")
"""The libraries whose global random generator is handed on: see `worker/process_state/rng.py`."""

NativeAccess = Literal["read", "write", "by mode"]
"""What a call does to the file that it is given. With "by mode", a mode as for `open` decides."""


@dataclass(frozen=True, slots=True)
class Library:
    """What is known to be safe about one top-level package."""

    fork_safe: bool = False
    """Importing it starts no working thread, opens no device and prints nothing."""
    no_effects: bool = True
    """It writes files, connects or starts programs only in the calls that `calls.py` lists as doing so."""
    native_files: dict[NativeAccess, str] | None = field(default_factory=dict)
    """Every call that opens a file in native code, as dotted paths with spaces between them.

    None if there may be others, or connections. This matters where system calls cannot be watched.
    """
    native_settings: bool = False
    """Its native code has settings, which a look at Python's objects cannot see."""
    setters: str = ""
    """The functions and methods that set something up, although their names do not say so."""
    names_its_setters: bool = False
    """No call sets anything up unless it is named like a setter, as `set_option` is, or is among `setters`.

    Of other libraries, any call whose result is dropped may do so, and any that adds something.
    """
    not_setters: str = ""
    """The functions and methods that are named like setters, and change only what they are given."""
    faithful_types: str = ""
    """The classes whose own way of pickling gives back an equal object, by the start of their dotted path.

    Instance attributes that such a pickle leaves out are saved beside it, but for the `rebuilt_attributes`.
    """
    rebuilt_attributes: str = ""
    """The caches, and what loading makes again, as `Class.attribute`. A final `*` matches any ending."""
    not_state: str = ""
    """The dotted paths of what changes in use and is no state to hand on: caches, and the settings that
    `worker/process_state/settings.py` hands on by value."""
    import_changes: dict[str, str] = field(default_factory=dict)
    """By the start of a dotted path, the packages whose behaviour an import of that path changes.

    The row vouches that its other imports change nothing that other code could notice.
    """


def _each(prefixes: str, names: str) -> str:
    """Each of the names after each of the prefixes. All three are words with spaces between them."""
    return " ".join(prefix + name for prefix in prefixes.split() for name in names.split())


_POLARS_FORMATS = "csv parquet ipc ndjson json avro excel ods delta"
_PURE = Library()
_FORK_SAFE = Library(fork_safe=True)
_CONNECTS = Library(no_effects=False)

_TABLE: dict[str, Library] = {
    "numpy": Library(
        fork_safe=True,
        names_its_setters=True,
        native_settings=True,
        not_state="numpy.random numpy.finfo._finfo_cache numpy.iinfo._min_vals numpy.iinfo._max_vals",
        faithful_types="numpy.",
    ),
    "pandas": Library(
        fork_safe=True,
        names_its_setters=True,
        setters="deregister_matplotlib_converters",
        faithful_types="pandas.",
        rebuilt_attributes=_each("NDFrame._", "is_copy item_cache cacher")
        + " Index._* PandasObject._cache ExtensionArray._* BaseOffset._* BaseBlockManager._*",
        not_state="pandas._config pandas.plotting._core._backends",
    ),
    "scipy": Library(
        fork_safe=True,
        native_settings=True,
        names_its_setters=True,
        faithful_types="scipy.",
        rebuilt_attributes="rv_generic._* rv_generic.vecentropy rv_generic.generic_moment",
    ),
    "sklearn": Library(
        fork_safe=True,
        names_its_setters=True,
        faithful_types="sklearn.",
        not_state="sklearn._config",
        import_changes={"sklearn.experimental": "sklearn"},
    ),
    "joblib": Library(
        fork_safe=True,
        setters="parallel_config parallel_backend",
        not_state="joblib.externals joblib.executor",
    ),
    "matplotlib": Library(
        fork_safe=True,
        faithful_types="matplotlib.",
        rebuilt_attributes="Figure.canvas",
        not_state=_each(
            "matplotlib.",
            "rcParams _pylab_helpers colors._colors_full_map colors.ColorConverter backend_bases backends "
            "pyplot text mathtext _mathtext textpath texmanager",
        ),
    ),
    "mpl_toolkits": Library(
        fork_safe=True, faithful_types="mpl_toolkits.", import_changes={"mpl_toolkits": "matplotlib"}
    ),
    "seaborn": Library(fork_safe=True, import_changes={"seaborn": "matplotlib"}),
    "statsmodels": Library(fork_safe=True, names_its_setters=True),
    "skimage": Library(fork_safe=True, names_its_setters=True),
    "PIL": Library(
        fork_safe=True,
        faithful_types="PIL.",
        rebuilt_attributes="Image._im Image.im Image._mode Image._size Image.palette",
    ),
    "networkx": Library(
        fork_safe=True,
        names_its_setters=True,
        not_setters="set_node_attributes set_edge_attributes freeze",
        faithful_types="networkx.classes.",
    ),
    "sympy": Library(
        fork_safe=True,
        names_its_setters=True,
        setters="pprint_use_unicode pprint_try_use_unicode remove_handler seed",
        faithful_types="sympy.core. sympy.functions.",
    ),
    "yaml": _FORK_SAFE,
    "plotly": Library(
        fork_safe=True, names_its_setters=True, not_setters="set_subplots", not_state="plotly.validator_cache"
    ),
    "babel": Library(names_its_setters=True),
    "tqdm": Library(
        fork_safe=True,
        not_state=_each("tqdm.std.tqdm.", "_instances _lock monitor")
        + " tqdm.std.TqdmDefaultWriteLock.mp_lock",
    ),
    "requests": Library(fork_safe=True, no_effects=False),
    "xgboost": Library(
        fork_safe=True,
        native_settings=True,
        not_state="xgboost.core._LIB",
        faithful_types="xgboost.",
        native_files={
            "read": "xgboost.Booster.load_model xgboost.DMatrix.__init__",
            "write": "xgboost.Booster.save_model xgboost.DMatrix.save_binary",
        },
    ),
    "lightgbm": Library(
        native_settings=True,
        not_state="lightgbm.basic._LIB",
        faithful_types="lightgbm.",
        native_files={
            "read": "lightgbm.Booster.__init__ lightgbm.Dataset.__init__",
            "write": "lightgbm.Booster.save_model lightgbm.Dataset.save_binary",
        },
    ),
    "torch": Library(
        fork_safe=True,
        native_settings=True,
        faithful_types="torch.",
        native_files={"read": "torch.jit.load torch.from_file", "write": "torch.save torch.jit.save"},
        not_state="torch._tensor_str",
    ),
    "polars": Library(
        native_settings=True,
        faithful_types="polars.",
        rebuilt_attributes="DataFrame._df LazyFrame._ldf Series._s Expr._pyexpr",
        native_files={
            "read": " ".join(
                [
                    _each(
                        "polars.read_", f"{_POLARS_FORMATS} ipc_stream parquet_schema ipc_schema csv_batched"
                    ),
                    _each("polars.scan_", _POLARS_FORMATS),
                ]
            ),
            "write": " ".join(
                _each(prefix, _POLARS_FORMATS)
                for prefix in ("polars.DataFrame.write_", "polars.LazyFrame.sink_")
            ),
        },
    ),
    "pyarrow": Library(
        native_settings=True,
        faithful_types="pyarrow.",
        native_files={
            "read": _each(
                "pyarrow.",
                "input_stream parquet.read_table parquet.read_pandas parquet.read_metadata "
                "parquet.read_schema "
                "parquet.ParquetFile.__init__ parquet.ParquetDataset.__init__ csv.read_csv csv.open_csv "
                "json.read_json json.open_json feather.read_table feather.read_feather orc.read_table "
                "orc.ORCFile.__init__ ipc.open_file ipc.open_stream dataset.dataset dataset.parquet_dataset",
            ),
            "write": _each(
                "pyarrow.",
                "output_stream create_memory_map parquet.write_table parquet.write_to_dataset "
                "parquet.write_metadata parquet.ParquetWriter.__init__ csv.write_csv feather.write_feather "
                "orc.write_table orc.ORCWriter.__init__ ipc.new_file ipc.new_stream dataset.write_dataset",
            ),
            "by mode": "pyarrow.memory_map",
        },
    ),
    "h5py": Library(native_settings=True, native_files={"by mode": "h5py.File.__init__"}),
    "pydantic": Library(faithful_types="pydantic."),
    "pydantic_core": Library(faithful_types="pydantic_core."),
    # What the libraries above, and many others, are built on
    **dict.fromkeys(
        (
            *("dateutil", "pytz", "tzdata", "six", "packaging", "typing_extensions", "markupsafe", "regex"),
            *("charset_normalizer", "idna", "certifi", "cycler", "kiwisolver", "contourpy", "pyparsing"),
            *("fontTools", "narwhals", "mpmath", "xxhash", "rpds"),
        ),
        _PURE,
    ),
    "cloudpickle": Library(not_state=_each("cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_", "CLASS ID")),
    "threadpoolctl": Library(native_settings=True, setters="threadpool_limits limit"),
    "psutil": Library(native_settings=True, setters="nice ionice rlimit cpu_affinity"),
    "urllib3": _CONNECTS,
    "matplotlib_inline": Library(import_changes={"matplotlib_inline": "matplotlib"}),
    # The kernel itself. The worker watches the shell's own state apart from these.
    **dict.fromkeys(
        (
            *("IPython", "ipykernel", "jupyter_client", "jupyter_core", "traitlets", "comm", "tornado"),
            *("pygments", "prompt_toolkit", "stack_data", "executing", "asttokens"),
            *("pure_eval", "decorator", "wcwidth", "platformdirs", "pyinstrument", "kale_ext"),
        ),
        _PURE,
    ),
}

_STANDARD_NOT_STATE = " ".join(
    [
        "random re linecache importlib encodings typing weakref threading concurrent _strptime",
        _each("os.", "environ environb"),
        _each("ctypes. _ctypes.", "_pointer_type_cache _c_functype_cache"),
        _each("warnings.", "filters onceregistry"),
        _each("logging.", "_handlers _handlerList"),
        _each("multiprocessing.", "util process resource_tracker"),
        _each("sys.", "path path_importer_cache stdout stderr displayhook excepthook"),
        "builtins._ tempfile._name_sequence asyncio.tasks._all_tasks asyncio.tasks._current_tasks",
    ]
)
_STANDARD = Library(fork_safe=True, native_settings=True)
_STANDARD_EXCEPTIONS: dict[str, Library | None] = {
    # These call native code of which nothing is known.
    **dict.fromkeys(("ctypes", "_ctypes", "tkinter", "_tkinter", "turtle", "idlelib"), None),
    # These keep their settings in Python's objects.
    **dict.fromkeys(
        (
            *("argparse", "asyncio", "concurrent", "contextlib", "copyreg", "doctest", "email", "functools"),
            *("gettext", "importlib", "mimetypes", "multiprocessing", "shutil", "unittest", "xml"),
        ),
        _FORK_SAFE,
    ),
    # Importing these does something.
    **dict.fromkeys(("this", "antigravity", "__hello__"), _PURE),
    **dict.fromkeys(
        (
            *("socket", "ssl", "http", "urllib", "ftplib", "smtplib", "imaplib", "poplib", "xmlrpc"),
            *("webbrowser", "subprocess", "shelve", "dbm", "mailbox", "logging"),
        ),
        Library(fork_safe=True, no_effects=False),
    ),
    **dict.fromkeys(("sqlite3", "syslog"), Library(fork_safe=True, no_effects=False, native_settings=True)),
}


def known(package: str) -> Library | None:
    """The row of a top-level package; None if the package is unknown."""
    if package in sys.stdlib_module_names:
        return _STANDARD_EXCEPTIONS.get(package, _STANDARD)
    return _TABLE.get(package)


def add_watched(*packages: str) -> None:
    """Give a row, in this process only, to packages whose native state the worker has begun to watch.

    DuckDB is such a library: see `worker/tracing/duckdb_calls.py`. To analysis it stays unknown.
    """
    _TABLE.update(
        dict.fromkeys(packages, Library(no_effects=False, native_files=None, names_its_setters=True))
    )


def not_state_of(package: str) -> tuple[str, ...]:
    """The dotted paths in a package of what is no state to hand on; see `Library.not_state`."""
    library = _TABLE.get(package)
    paths = library.not_state if library else _STANDARD_NOT_STATE
    return tuple(path for path in paths.split() if path.partition(".")[0] == package)


def changed_by_import(path: str) -> set[str] | None:
    """The packages whose behaviour an import of this dotted path changes; None if that is unknown."""
    library = known(path.partition(".")[0])
    if library is None:
        return None
    rows = (
        changed for start, changed in library.import_changes.items() if f"{path}.".startswith(f"{start}.")
    )
    return {package for changed in rows for package in changed.split()}


def is_fork_safe(module: str) -> bool:
    """Whether the forkserver may import a module before it forks workers."""
    library = known(module.partition(".")[0])
    return library is not None and library.fork_safe
