"""Which calls may write, remove, connect or start a program, judged by their names.

`calls.py` lists those whose files analysis follows. This adds the rest, for plans that cannot hold a part.
"""

import re
from functools import lru_cache

from kale_ext.libraries.calls import function_effect, is_described, is_described_method
from kale_ext.libraries.known import known

_ACTING_FUNCTION = re.compile(
    r".*\.((im)?(save|write)|export|fetch_|download|read_database|load_dataset|get_rdataset)\w*"
    r"|os\.(f?ch(mod|own)|kill|link|f?truncate|utime|removedirs|renames|exec|(posix_)?spawn|fork|open|mk|start)\w*"
    r"|asyncio\.(open_|start_|create_subprocess|subprocess)[\w.]*"
    r"|(shutil\.(chown|copy)|tempfile\.(mk|Named|TemporaryDirectory)|signal\.(raise_|pthread_kill))\w*"
    r"|(torch\.(hub|distributed|utils\.tensorboard)|pyarrow\.(fs|flight)|joblib\.Memory|psutil\.Popen)[\w.]*"
    r"|(pty|socketserver|wsgiref|venv|py_compile|compileall|zipapp|io\.FileIO|gzip\.GzipFile)\b[\w.]*"
)
_ACTING_METHOD = re.compile(
    r"(save|write|export|sink|extract(?!$))\w*|dump|l?chmod|(sym|hard)link_to|kill|terminate|send_signal"
    r"|to_(latex|markdown|xml|orc|gbq|clipboard)|print_figure|create_(dataset|group|connection|server)"
)
_BUILTIN_METHODS = frozenset(
    name for kind in (str, bytes, list, dict, set, int, float) for name in dir(kind) if name[0] != "_"
)
_LOG_DESTINATION = re.compile(r"logging\.(handlers\.\w+|config\.\w+|FileHandler)")
LOADERS = frozenset({"pickle", "joblib", "cloudpickle", "shelve"})
"""The packages that give objects of any origin."""


@lru_cache(maxsize=4096)
def package_may_act(package: str) -> bool:
    """Whether any call into a package may have an outside effect."""
    library = known(package)
    return library is None or not library.no_effects


@lru_cache(maxsize=4096)
def function_may_act(path: str) -> bool:
    """Whether the function at a dotted path seems to act outside, in a way that `calls.py` does not list."""
    return bool(_ACTING_FUNCTION.fullmatch(path)) and not (is_described(path) and not path.startswith("os."))


def is_listed_as_acting(path: str) -> bool:
    """Whether `calls.py` lists the function at a dotted path as one that acts outside."""
    effect = function_effect(path)
    return bool(effect.file in ("write", "move", "folder") or effect.external or effect.accesses == "shell")


@lru_cache(maxsize=4096)
def method_may_act(name: str) -> bool:
    """Whether a method of this name seems to act outside, whatever object has it."""
    return bool(_ACTING_METHOD.fullmatch(name))


def is_common_method(name: str) -> bool:
    """Whether Python's own types, or the well-known arrays, frames and models, have such a method."""
    return name in _BUILTIN_METHODS or name in ("read", "readline", "readlines") or is_described_method(name)


def is_log_destination(path: str) -> bool:
    """Whether a function of `logging` makes a handler that is not for the console."""
    return bool(_LOG_DESTINATION.fullmatch(path))
