"""The tables of the modules whose use of the clock, or of entropy, never reaches a result.

They use it for timeouts, progress bars, log lines and the names of scratch files. In any other module a use
counts, so a missing row costs time and never correctness. A name stands for its submodules too.
"""

_KERNEL = (
    "kale_ext IPython ipykernel ipywidgets jupyter_client jupyter_core comm traitlets tornado zmq debugpy "
    "matplotlib_inline pyinstrument nest_asyncio nest_asyncio2"
)
_PROGRAMS = "subprocess pexpect ptyprocess"  # What a program reads is told from the program.
_POOLS = "threading concurrent multiprocessing joblib loky"
_NETWORK = "socket socketserver ssl http urllib urllib3 requests"
_DATABASES = "duckdb _duckdb"  # What a query reads is told from the query.
_BOTH = (
    f"{_KERNEL} {_PROGRAMS} {_POOLS} {_NETWORK} {_DATABASES} "
    "tempfile cloudpickle matplotlib plotly numba.core llvmlite"
)

PRIVATE_CLOCKS = frozenset(
    f"{_BOTH} logging queue selectors sched asyncio gzip zipfile tarfile importlib _strptime "
    "tqdm loguru rich keras.src.utils.progbar sklearn scipy statsmodels skimage xgboost lightgbm torch "
    "PIL fontTools sympy networkx".split()
)
# Copying or unpickling a generator makes an unseeded one, and then sets its state.
PRIVATE_ENTROPY = frozenset(
    f"{_BOTH} copy numpy.random._pickle pandas.io.formats.style_render sklearn.callback "
    "sklearn.utils._repr_html torch.multiprocessing torch._dynamo torch._inductor torch.fx".split()
)

TIMINGS = {
    "sklearn.model_selection": "fit_time|score_time|return_times",
    "scipy.optimize": "execution_time",
    "statsmodels": r"\.as_(text|latex|html|csv)\b",
    "torch.utils.benchmark": r"torch\.utils(\.| import )benchmark",
    "tqdm": "format_dict",
    "logging": r"LogRecord|makeRecord",
}
"""The modules with a private clock whose results have timings too, and a pattern for the names of those."""

TIMED_TABLES = {"sklearn.model_selection": ("cv_results_", "cross_validate")}
"""For those modules, the attributes and functions that give a table with such timings among its columns."""

STOPWATCH_NAMES = r"(?i)timer|timing|stopwatch|tic_?toc|chrono|tqdm"
"""A library's module or function whose name has this may time the code that runs after its reading."""

CALLS_FOR_OTHERS = frozenset(_POOLS.split())
"""The modules in which a call such as `function(*arguments)` is the user's, as in `pool.submit(uuid4)`."""

PASSES_ON = frozenset({"numpy.random", "psutil"})
"""The modules that, as the standard library does, give what they read to their caller, who then decides."""

DATE_ONLY = frozenset({"dateutil.parser"})
"""The modules that take no more than the date from the clock."""

CLOCK_METHODS = ("pandas.Timestamp.today", "pandas.Period.now")
"""The class methods that read the clock in native code."""

UNSEEN_DRAWS = (("rank", '"random"'),)
"""The words of the calls that draw in native code only with some argument, as polars' `rank` does."""

SEEDED_BY_KEYWORD = (
    "polars.DataFrame.sample",
    "pyarrow.compute.random",
    "polars.expr.list.ExprListNameSpace.sample",
    "polars.series.list.ListNameSpace.sample",
    *(f"polars.{owner}.{name}" for owner in ("Series", "Expr") for name in ("sample", "shuffle")),
)
"""The methods that draw in native code, from the system's entropy unless they are given `seed=`."""

MAKES_GENERATOR = frozenset(
    {"random.Random", "random.seed"}
    | {f"numpy.random.{name}" for name in ("default_rng", "RandomState", "SeedSequence", "seed")}
)
"""The calls that make or seed a generator from the system's entropy, unless they are given a seed."""

_DRAW_ON_REQUEST = {
    "sklearn.linear_model": "LogisticRegression RidgeCV RidgeClassifier BayesianRidge HuberRegressor "
    "PoissonRegressor",
    "sklearn.model_selection": "KFold StratifiedKFold GroupKFold TimeSeriesSplit LeaveOneOut",
    "sklearn.dummy": "DummyRegressor",
    "sklearn.cluster": "AgglomerativeClustering DBSCAN",
    "sklearn.discriminant_analysis": "LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis",
    "sklearn.feature_selection": "VarianceThreshold chi2 f_classif f_regression",
    "scipy.stats": "describe zscore skew kurtosis linregress pearsonr spearmanr ttest_ind ttest_rel f_oneway",
    "scipy.optimize": "minimize curve_fit",
    "scipy.cluster.hierarchy": "linkage fcluster dendrogram",
    "statsmodels.api": "OLS Logit GLM add_constant",
    "seaborn": "heatmap histplot kdeplot boxplot countplot scatterplot",
}
DRAWS_ON_REQUEST = frozenset(
    f"{module}.{name}" for module, names in _DRAW_ON_REQUEST.items() for name in names.split()
)
"""Of the libraries that may draw in any call, the calls that do not unless given one of `ASKS_TO_DRAW`.

A call that draws a seed and does not use it, as `SVC.fit` does, is not among them: a run sees the draw.
"""
ASKS_TO_DRAW = frozenset({"solver", "selection", "shuffle", "probability", "permutations"})
