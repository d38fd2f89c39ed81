"""Guesses at what libraries' calls do, as far as analysis needs to know.

What is safe is said in `known.py` alone. Of a package that has no row there, only those entries count that
make analysis more careful.

A key is a dotted path, and covers everything below it; ".name" is a method of any object. A wrong
entry costs time, not correctness, where the run can see the effect: it checks values and Python's
own file access. Nothing checks an entry about files that native code opens.
"""

import re
from dataclasses import replace
from functools import lru_cache

from kale_ext.libraries.call_effects import (
    ADDRESS,
    CONNECTION,
    COROUTINE,
    CURSOR,
    ENVIRONMENT,
    IMPORT_PATH,
    OPEN_FILE,
    OPEN_STORE,
    WEAK_REFERENCE,
    WORKING_DIRECTORY,
    CallEffect,
)
from kale_ext.libraries.known import GENERATORS, known

UNKNOWN = CallEffect("anything", changes="everything", stores="arguments", draws=GENERATORS)
"""The effect assumed of a call that the table does not list."""
SEEDS_ALL = CallEffect("plain", seeds=GENERATORS)
PLOTTING = ("matplotlib", "mpl_toolkits", "seaborn")
_NUMPY = ("numpy",)
_TABLE: dict[str, CallEffect] = {}


def _add(effect: CallEffect, names: str, prefix: str = "") -> None:
    """Give one effect to each of the space-separated `names`, with `prefix` in front."""
    _TABLE.update({f"{prefix}{name}": effect for name in names.split()})


# Packages that leave their arguments alone, but for the entries further down.
_add(
    CallEffect(),
    "builtins numpy pandas polars pyarrow PIL IPython json yaml re os sys io shutil glob pprint",
)
_add(
    CallEffect(),
    "copy csv statistics string textwrap hashlib base64 struct logging warnings pickle joblib html xml",
)
_add(
    CallEffect(),
    "pathlib tempfile operator bisect heapq urllib gc inspect plotly sklearn.metrics asyncio",
)
_add(
    CallEffect(),
    "sklearn.preprocessing sklearn.impute sklearn.feature_extraction sklearn.naive_bayes sklearn.base",
)
_add(
    CallEffect(), "sklearn.neighbors scipy.sparse scipy.special scipy.linalg scipy.spatial scipy.interpolate"
)
_add(CallEffect("plain"), "math cmath time datetime calendar decimal fractions uuid secrets platform os.path")
_add(
    CallEffect(draws=_NUMPY),
    "sklearn scipy statsmodels xgboost lightgbm skimage numpy.random",
)
_add(CallEffect(draws=("random", "numpy")), "networkx")
_add(CallEffect("linked"), "matplotlib mpl_toolkits")
_add(CallEffect("linked", draws=_NUMPY), "seaborn")
_add(CallEffect("holder", draws=("torch",)), "torch")
_add(
    CallEffect("holder"), "collections types contextlib argparse sklearn.pipeline sklearn.compose torch.optim"
)
_add(CallEffect(), "load_iris load_wine load_digits load_diabetes load_breast_cancer", "sklearn.datasets.")
_add(CallEffect(), "LinearRegression Ridge", "sklearn.linear_model.")
# These draw only if the estimator or the splitter that they are given does.
_add(
    CallEffect(draws=("given",)),
    "cross_val_score cross_val_predict cross_validate",
    "sklearn.model_selection.",
)
_add(CallEffect("holder"), "sklearn.model_selection.GridSearchCV")

# Results
_add(
    CallEffect("plain"),
    "len int float bool complex bytes repr ascii format print isinstance issubclass",
    "builtins.",
)
_add(
    CallEffect("plain"),
    "hash ord chr hex bin oct range callable hasattr any all display input type",
    "builtins.",
)
_add(CallEffect("elements"), "list tuple set frozenset dict sorted", "builtins.")
_add(CallEffect("elements"), "copy.copy collections.OrderedDict collections.deque .copy")
_add(CallEffect("element"), "builtins.min builtins.max builtins.getattr .get")
_add(CallEffect("pairs"), ".items")
_add(CallEffect("view"), "builtins.vars .keys .values")
_add(
    CallEffect("view"),
    "asarray asanyarray ascontiguousarray reshape ravel squeeze transpose swapaxes flip",
    "numpy.",
)
_add(
    CallEffect("view"),
    "moveaxis expand_dims broadcast_to atleast_1d atleast_2d split array_split hsplit",
    "numpy.",
)
_add(
    CallEffect("view"),
    "vsplit diagonal diag frombuffer flipud fliplr rot90 real imag lib.stride_tricks ma",
    "numpy.",
)
_add(
    CallEffect("view"),
    "reshape ravel squeeze transpose swapaxes view to_numpy numpy detach diagonal groupby",
    ".",
)
_add(
    CallEffect("view"),
    "rolling resample expanding ewm parameters named_parameters state_dict children modules",
    ".",
)
_add(CallEffect("view"), "torch.from_numpy torch.as_tensor builtins.memoryview tqdm textwrap.dedent")
_add(
    CallEffect("path"), "os.path.join os.path.abspath os.path.expanduser os.fspath builtins.str pathlib.Path"
)
_add(CallEffect("path"), ".joinpath .resolve .absolute .expanduser .as_posix")
_add(CallEffect("holder", stateful=True), "iter zip map filter enumerate reversed", "builtins.")
_add(CallEffect("holder", stateful=True), "itertools csv.reader csv.writer csv.DictReader csv.DictWriter")
_add(CallEffect(stateful=True), "io.StringIO io.BytesIO random.Random")
_add(CallEffect(stateful=True), "default_rng RandomState Generator SeedSequence", "numpy.random.")
_add(CallEffect("holder", calls=False), "functools.partial functools.singledispatch")
_add(
    CallEffect("holder", calls=False, declarative=True, stateful=True), "functools.lru_cache functools.cache"
)
_DECLARES = CallEffect("view", calls=False, declarative=True)
_add(_DECLARES, "builtins.property builtins.staticmethod builtins.classmethod abc.abstractmethod typing")
_add(_DECLARES, "functools.wraps functools.total_ordering functools.cached_property collections.namedtuple")
_add(_DECLARES, "dataclasses.dataclass dataclasses.field enum.auto enum.unique contextlib.contextmanager")
_add(_DECLARES, ".setter .getter .deleter")

# Called for what they do, which is not to set anything up
_add(CallEffect("plain"), "kale_ext.log_metric time.sleep gc.collect warnings.warn pprint.pprint pprint.pp")
_add(CallEffect("plain"), "json.dump pickle.dump sys.stdout.write sys.stdout.flush sys.stderr.write")
_add(CallEffect("plain"), "debug info warning error exception critical", "logging.")
_add(CallEffect(), "IPython.display.display IPython.display.clear_output")

# Methods that only read
_add(
    CallEffect("plain"),
    "lower upper strip lstrip rstrip startswith endswith title join format encode decode",
    ".",
)
_add(CallEffect("plain"), "count index find isdigit zfill item strftime total_seconds hexdigest", ".")
_add(
    CallEffect(),
    "split splitlines replace tolist astype sum mean median std var min max argmin argmax all any",
    ".",
)
_add(
    CallEffect(),
    "head tail describe info unique nunique value_counts isnull isna notnull notna isin abs round",
    ".",
)
_add(
    CallEffect(),
    "drop dropna fillna rename merge assign apply map agg sort_values sort_index reset_index corr",
    ".",
)
_add(
    CallEffect(),
    "set_index to_dict to_list to_frame to_string flatten dot cumsum toarray todense most_common",
    ".",
)
_add(
    CallEffect(),
    "predict predict_proba predict_log_proba decision_function score score_samples transform",
    ".",
)
_add(
    CallEffect(),
    "inverse_transform get_params get_feature_names_out kneighbors union intersection difference",
    ".",
)
_add(CallEffect(draws=_NUMPY), ".sample .rvs")

# Changes in place
_add(CallEffect("plain", "first", "arguments", calls=False), "append appendleft add insert put setflags", ".")
_add(CallEffect("plain", "first", "elements"), "extend extendleft update", ".")
_add(CallEffect("element", "first", "arguments", calls=False), "setdefault pop popleft popitem", ".")
_add(
    CallEffect("plain", "first"),
    "sort reverse remove discard clear fill resize partition rotate subtract",
    ".",
)
_add(
    CallEffect("plain", "first"),
    "move_to_end intersection_update difference_update setdiag eliminate_zeros",
    ".",
)
_add(CallEffect("plain", "first"), "paste putpixel thumbnail insert_column replace_column drop_in_place", ".")
_add(CallEffect("view", "first deeply"), "fit partial_fit set_params set_output", ".")
_add(CallEffect("new", "first deeply"), "fit_transform fit_predict fit_resample backward step zero_grad", ".")
_add(CallEffect("element", "first"), "builtins.next heapq.heappop")
_add(
    CallEffect("plain", "first", "arguments", calls=False),
    "builtins.setattr builtins.delattr operator.setitem",
)
_add(CallEffect("element", "first", "arguments"), "heapify heappush heappushpop heapreplace", "heapq.")
_add(CallEffect("plain", "first", "arguments"), "insort insort_left insort_right", "bisect.")
_add(CallEffect("plain", "first"), "put putmask place copyto fill_diagonal put_along_axis add.at", "numpy.")
_add(CallEffect("view", "first", draws=("torch",)), "torch.nn.init torch.nn.utils")
_add(CallEffect("plain", "second"), ".shuffle")
_add(CallEffect("plain", "first"), "matplotlib.pyplot.setp")
_add(CallEffect("plain", "first", "elements"), "set_node_attributes set_edge_attributes", "networkx.")

# Global random generators
_add(CallEffect("element", draws=("random",)), "random")
_add(CallEffect("plain", "first", draws=("random",)), "random.shuffle")
_add(CallEffect("plain", "first", draws=_NUMPY), "numpy.random.shuffle")
_add(CallEffect("plain", seeds=("random",)), "random.seed random.setstate")
_add(CallEffect("plain", seeds=_NUMPY), "numpy.random.seed numpy.random.set_state")
_add(CallEffect("plain", seeds=("torch",)), "torch.manual_seed torch.random.manual_seed torch.set_rng_state")
_add(CallEffect("plain", seeds=("torch",)), "torch.cuda.manual_seed torch.cuda.manual_seed_all")
_add(SEEDS_ALL, "transformers.set_seed lightning.seed_everything pytorch_lightning.seed_everything")

# Files
_add(
    CallEffect(file="open", unpicklable=OPEN_FILE),
    "builtins.open io.open codecs.open gzip.open bz2.open .open",
)
_add(CallEffect(file="open", unpicklable=OPEN_FILE), "lzma.open zipfile.ZipFile tarfile.open h5py.File")
_add(
    CallEffect(file="write", unpicklable=OPEN_STORE),
    "shelve.open dbm.open dbm.dumb.open pandas.HDFStore pandas.ExcelWriter numpy.memmap",
)
_add(
    CallEffect(file="read"), "csv table json excel parquet feather hdf fwf orc stata xml html", "pandas.read_"
)
_add(
    CallEffect(file="read"),
    "read_csv read_parquet read_json read_ipc scan_csv scan_parquet scan_ipc",
    "polars.",
)
_add(
    CallEffect(file="read"),
    "parquet.read_table parquet.ParquetFile feather.read_table csv.read_csv dataset",
    "pyarrow.",
)
_add(
    CallEffect(file="read"),
    "numpy.loadtxt numpy.genfromtxt numpy.fromfile scipy.io.loadmat scipy.sparse.load_npz",
)
_add(
    CallEffect(file="read"),
    "PIL.Image.open cv2.imread matplotlib.pyplot.imread skimage.io.imread xarray.open_dataset",
)
_add(
    CallEffect(file="read"),
    "os.listdir os.scandir os.walk os.stat glob.glob glob.iglob keras.models.load_model",
)
_add(CallEffect("plain", file="read"), "exists isfile isdir getsize getmtime", "os.path.")
_add(CallEffect(file="read"), "read_text read_bytes exists is_file is_dir iterdir glob rglob stat", ".")
_add(CallEffect(file="read", accesses="definitions"), "joblib.load torch.load numpy.load pandas.read_pickle")
_add(
    CallEffect(accesses="definitions"),
    "pickle.load pickle.loads cloudpickle.load cloudpickle.loads dill.load dill.loads",
)
_add(CallEffect("view", "first deeply", file="read", file_at=1), ".load_model .load_weights")
_add(CallEffect(file="write"), "save savez savez_compressed savetxt", "numpy.")
_add(CallEffect(file="write"), "os.remove os.unlink os.rmdir shutil.rmtree cv2.imwrite scipy.io.savemat")
_add(CallEffect(file="write"), "scipy.sparse.save_npz matplotlib.pyplot.savefig matplotlib.pyplot.imsave")
_add(CallEffect(file="write"), "write_text write_bytes unlink touch rmdir", ".")
_add(
    CallEffect(file="write", file_at=1),
    "joblib.dump torch.save pyarrow.parquet.write_table pyarrow.csv.write_csv",
)
_add(CallEffect(file="write", file_at=1), "pyarrow.feather.write_feather urllib.request.urlretrieve")
_add(
    CallEffect(file="write", file_at=1),
    "csv json excel parquet feather hdf pickle html stata netcdf zarr",
    ".to_",
)
_add(
    CallEffect(file="write", file_at=1),
    "save savefig save_model save_weights save_pretrained tofile extractall",
    ".",
)
_add(CallEffect(file="write", file_at=1), "csv parquet json ipc html image", ".write_")
_add(
    CallEffect(file="move"),
    "os.rename os.replace os.symlink shutil.move shutil.copy shutil.copy2 shutil.copyfile",
)
_add(CallEffect(file="move"), "shutil.copytree shutil.unpack_archive shutil.make_archive")
_add(CallEffect(file="folder"), "os.mkdir os.makedirs .mkdir")
_add(CallEffect(file="write", unpicklable=CONNECTION), "sqlite3.connect duckdb.connect")
_add(CallEffect(external="read"), "requests.get urllib.request.urlopen httpx.get")
_add(CallEffect(external="read"), "sql sql_query sql_table", "pandas.read_")
_add(
    CallEffect(external="write"),
    "requests.post requests.put requests.patch requests.delete httpx.post .to_sql",
)
_add(
    CallEffect(external="write", unpicklable=CONNECTION),
    "psycopg2.connect psycopg.connect pymysql.connect",
)
_add(
    CallEffect(external="write", unpicklable=CONNECTION),
    "sqlalchemy.create_engine pymongo.MongoClient",
)
_add(CallEffect(external="write"), "boto3 mlflow wandb redis")

# Values that cannot be saved
_add(CallEffect(unpicklable=OPEN_FILE), "tempfile.TemporaryFile tempfile.NamedTemporaryFile")
_add(CallEffect("holder", unpicklable="a thread or process"), "threading.Thread multiprocessing.Process")
_add(CallEffect("holder", unpicklable="a pool of workers"), "multiprocessing.Pool multiprocessing.pool")
_add(
    CallEffect("holder", unpicklable="a pool of workers"),
    "ThreadPoolExecutor ProcessPoolExecutor",
    "concurrent.futures.",
)
_add(CallEffect("linked", unpicklable="a file descriptor"), "tempfile.mkstemp os.open os.pipe os.dup")
_add(CallEffect(unpicklable="a socket"), "socket.socket socket.create_connection")
_add(CallEffect(unpicklable="a hash in progress"), "md5 sha1 sha256 sha512 blake2b new", "hashlib.")
_add(CallEffect(unpicklable=CURSOR), ".cursor")
_add(CallEffect("holder", unpicklable=COROUTINE), "create_task ensure_future gather wait_for", "asyncio.")
_add(CallEffect(unpicklable=ADDRESS), "builtins.id")
_add(CallEffect("holder", unpicklable=WEAK_REFERENCE), "ref proxy finalize WeakMethod", "weakref.")

# Process state
_add(CallEffect(process=WORKING_DIRECTORY), "os.chdir")
_add(CallEffect(process=ENVIRONMENT), "os.putenv os.unsetenv dotenv.load_dotenv")
_add(CallEffect(process=IMPORT_PATH), "site.addsitedir")
_add(CallEffect(process="warning filters"), "filterwarnings simplefilter resetwarnings", "warnings.")
_add(
    CallEffect(process="logging settings"),
    "logging.basicConfig logging.disable logging.config .setLevel .addHandler",
)
_add(
    CallEffect(process="interpreter settings"),
    "sys.setrecursionlimit locale.setlocale os.umask importlib.reload",
)
_add(
    CallEffect(process="interpreter settings"),
    "sys.set_int_max_str_digits time.tzset socket.setdefaulttimeout",
)
_add(
    CallEffect(process="torch's options"),
    "torch.use_deterministic_algorithms torch.set_float32_matmul_precision",
)
_add(CallEffect(process="library settings"), "csv.field_size_limit calendar.setfirstweekday")
_add(CallEffect(process="logging settings"), "matplotlib.set_loglevel matplotlib.pyplot.set_loglevel")
_add(CallEffect(process="the decimal context"), "decimal.setcontext decimal.getcontext")
_add(CallEffect(process="numpy's options"), "numpy.set_printoptions numpy.seterr")
_add(CallEffect(process="pandas' options"), "pandas.set_option pandas.reset_option")
_add(CallEffect(process="scikit-learn's options"), "sklearn.set_config")
_add(
    CallEffect(process="torch's options"), "default_dtype grad_enabled printoptions num_threads", "torch.set_"
)
_PLOT_STYLE = CallEffect(process="matplotlib's settings")
_add(_PLOT_STYLE, "rc rcdefaults use style.use", "matplotlib.")
_add(_PLOT_STYLE, "rc rcdefaults switch_backend style.use set_cmap", "matplotlib.pyplot.")
_add(_PLOT_STYLE, "set set_theme set_style set_context set_palette set_color_codes reset_orig", "seaborn.")
_add(CallEffect("view", calls=False, process="IPython's magics"), "IPython.core.magic")

_add(CallEffect(configures="state"), "CDLL PyDLL cdll pydll", "ctypes.")  # A C library's own variables

# Code that cannot be seen through
_add(CallEffect(accesses="shell"), "os.system os.popen subprocess")
_add(CallEffect("holder", accesses="shell", unpicklable="a running process"), "subprocess.Popen")
_add(CallEffect("anything", accesses="everything"), "exec globals locals get_ipython", "builtins.")
_add(
    CallEffect("anything", accesses="everything"),
    "IPython.get_ipython runpy sys._getframe inspect.currentframe",
)
_add(CallEffect("anything", accesses="changes all"), "builtins.eval")
_add(CallEffect(accesses="everything"), "sympy.var sympy.init_session")
_add(CallEffect(accesses="changes all"), "unittest.main doctest ipytest timeit cProfile.run profile.run")
_add(CallEffect(accesses="definitions"), ".__subclasses__")
_add(CallEffect(accesses="@names"), ".query .eval")
_add(
    CallEffect(accesses="names"),
    "pandas.eval numexpr patsy formulaic statsmodels.formula duckdb .from_formula .sql",
)

PLAIN_ATTRIBUTES = frozenset({"shape", "size", "ndim", "dtype", "nbytes", "name", "__name__", "__doc__"})
"""Attributes whose values are immutable, and share nothing with their owner."""
SEED_KEYWORDS = frozenset({"random_state", "seed", "rng", "generator"})
"""Keywords that give a call a seed of its own, so that it does not draw from a global generator."""
# Methods of these packages' objects only read, unless the table lists them.
_READING_METHODS = ("numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn", "re", "PIL", "pathlib")
# A function that the table does not list is judged by its name.
_SEEDS = re.compile(r"(?!get_|initial_)(\w+_)?seed(_\w+)?")
_SETS = re.compile(
    r"(set|enable|disable|use|register|configure|autolog)(_\w+|[A-Z]\w*)?|config|signal|add_type"
)
_STARTS = re.compile(r"init|initialize|start_run|login|install(_\w+)?")
USES_FILES = re.compile(r"save|write|sink|load|read|scan|open|export|dump|file", re.IGNORECASE)
"""Matches the name of a function that may open a file."""


@lru_cache(maxsize=4096)
def function_effect(path: str) -> CallEffect:
    """The effect of calling the function at a dotted path: that of the longest listed prefix.

    For a function that is not listed itself, its name may refine that effect.
    """
    guess = _guessed_effect(path)
    if known(path.partition(".")[0]) or guess is UNKNOWN:
        return guess
    return replace(
        guess,
        result=UNKNOWN.result,
        changes=UNKNOWN.changes,
        stores=UNKNOWN.stores,
        calls=UNKNOWN.calls,
        draws=UNKNOWN.draws,
        declarative=UNKNOWN.declarative,
    )


def _guessed_effect(path: str) -> CallEffect:
    prefix = path
    while prefix and prefix not in _TABLE:
        prefix = prefix.rpartition(".")[0]
    last = path.rpartition(".")[2]
    effect = _TABLE.get(prefix, UNKNOWN)
    if prefix != path and not effect.process and path.partition(".")[0] != "builtins":
        if _SEEDS.fullmatch(last):
            return replace(SEEDS_ALL, configures="state")
        if _SETS.fullmatch(last) or _STARTS.fullmatch(last):
            return replace(effect, calls=False, configures="setting" if _SETS.fullmatch(last) else "state")
    if prefix != path and last[:1].isupper() and effect.result == "new" and not path.startswith("pandas"):
        return replace(effect, result="holder")
    return effect


@lru_cache(maxsize=4096)
def method_effect(name: str, package: str) -> CallEffect:
    """The effect of calling a method of an object that `package` made."""
    if package in PLOTTING and name != "savefig":
        return CallEffect("view", "first")
    if listed := _TABLE.get(f".{name}"):
        return UNKNOWN if package == "torch" and name == "eval" else listed
    return CallEffect() if package in _READING_METHODS else UNKNOWN


def is_described(path: str) -> bool:
    """Whether the table says what this very function does, and not only what its package is like."""
    effect = function_effect(path)
    is_specific = effect.process or effect.file or effect.accesses or effect.changes == "first"
    return path in _TABLE or bool(is_specific)


def is_described_method(name: str) -> bool:
    """Whether the table says what a method of this name does."""
    return f".{name}" in _TABLE


def changes_receiver(method: str) -> bool:
    """Whether the table lists a method as mutating its receiver, as `append` does."""
    return f".{method}" in _TABLE and _TABLE[f".{method}"].changes == "first"
