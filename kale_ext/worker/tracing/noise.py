"""What is left out of the record: the system's own files, caches, scratch files, probes and helpers."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from kale_ext.model.traces import is_in_packages


def _with_real_paths(folders: Iterable[str | Path]) -> tuple[str, ...]:
    """Each folder as given and with its links resolved, ending in a separator."""
    return tuple({os.path.join(form(each), "") for each in folders for form in (str, os.path.realpath)})


_VERSIONED = _with_real_paths(
    [sysconfig.get_path("stdlib"), os.path.join(sys.base_prefix, "DLLs"), Path(__file__).parents[2]]
)
_VERSIONED += tuple(each + os.sep for each in sys.path if re.search(r"python3\d+\.zip$", each))  # Not in pods
_PYTHONS_OWN = "lib lib64 bin pyvenv.cfg pybuilddir.txt ssl conda-meta share/zoneinfo share/locale etc/fonts"
_CACHE_VARIABLES = ("MPLCONFIGDIR", "NUMBA_CACHE_DIR", "PYTHONPYCACHEPREFIX", "TRITON_CACHE_DIR")
_TEMPORARY_VARIABLES = ("TMPDIR", "TEMP", "TMP", "JOBLIB_TEMP_FOLDER")

# What is made again when it is gone, wherever it is
_CACHES = re.compile(
    r"/(__pycache__|\.kale|\.matplotlib|\.?(cache|config)/(matplotlib|fontconfig|numba)|\.fontconfig"
    r"|numba_cache|\.nv|\.triton|torchinductor_\w+|profile_\w+/(history\.sqlite[-\w]*|db/dhist))(/|$)"
)
_SETTINGS_AMONG_CACHES = re.compile(r"/(matplotlibrc|stylelib(/[^/]+)?)$")
_HARMLESS_DEVICES = re.compile(
    r"/dev/(null|zero|u?random|tty|ptmx|std(in|out|err)|kfd|dxg)$|/dev/(fd/|pts/|dri/|nvidia)"
    r"|/dev/shm/(psm_|sem\.|joblib_|torch_|__KMP)|/proc/(self|thread-self|\d+)/|/var/lib/libuuid/|\\\\\.\\nul$"
)
_SYSTEM = re.compile(
    r"/(proc|sys|dev(?!/shm/)|(usr/(local/)?)?(lib(32|64|exec)?|s?bin)|(var/)?run/(nscd|systemd)"
    r"|usr/(local/)?share/(fonts|fontconfig|locale|zoneinfo|ca-certificates)|usr/X11R6"
    r"|etc/(ld\.so\.\w+|localtime|timezone|(nsswitch|resolv|host|gai)\.conf|hosts|passwd|group|services"
    r"|ssl|pki|fonts|alternatives|locale\.alias|mime\.types|[-\w]+[-_](release|version)))(/|$)"
)
# Installed code, and the names under which the code of cells is compiled
_CODE = re.compile(r"/(site|dist)-packages(/|$)|/python3\d+\.zip$|/<[^/]*$|/ipykernel_\d+(/\d+\.py)?$")
_SCRATCH_NAME = re.compile(r"tmp[a-z0-9_]{8}(\.|$)|pymp-|joblib_memmapping_folder_|etilqs_|__KMP")
_WRITABILITY_TEST = re.compile(r"[a-z0-9_]{8}")
# multiprocessing's own sockets, and those on which the C library asks for user names and unique ids
_LOCAL_SERVICES = re.compile(r"@listener-|(/var)?/run/(nscd|uuidd|systemd/userdb)/|/var/lib/sss/")

# Libraries run these to learn about the machine, or to typeset a label.
_PROBES = frozenset(
    {"lscpu", "uname", "sysctl", "nproc", "wmic", "ver", "file", "ldconfig", "ldconfig.real", "objdump"}
    | {"fc-list", "system_profiler", "nvidia-smi", "latex", "dvipng", "kpsewhich"}
)
_HELPER_CODE = re.compile(r"(from )?(multiprocessing|(joblib\.externals\.)?loky)\.")


def is_installed(path: str) -> bool:
    """Whether a file belongs to Python, to an installed package or to us."""
    return is_in_packages(path) or path.startswith(_VERSIONED)


def is_local_service(address: str) -> bool:
    """Whether connecting to an address changes nothing outside the worker's processes."""
    return _LOCAL_SERVICES.match(address) is not None


def is_probe(command: Sequence[str]) -> bool:
    """Whether a library that runs this command only asks about the machine."""
    is_library_search = "-Wl,-t" in command or command[:2] == ["ld", "-t"]  # `ctypes.util.find_library`
    return is_library_search or (bool(command) and os.path.basename(command[0]) in _PROBES)


def is_helper(command: Sequence[str]) -> bool:
    """Whether a command starts one of the Python processes of multiprocessing, joblib or loky."""
    return any(option in ("-c", "-m") and _HELPER_CODE.match(code) for option, code in pairwise(command))


class Noise:
    """Tells the paths that do not count. The notebook's folder counts wherever it is."""

    def __init__(self, notebook_folder: str) -> None:
        self._folder = os.path.join(notebook_folder, "")
        prefixes = {sys.prefix, sys.base_prefix} - {notebook_folder}
        pythons = [os.path.join(prefix, name) for prefix in prefixes for name in _PYTHONS_OWN.split()]
        self._installed = self._beside_notebook((*_VERSIONED, *_with_real_paths(pythons)))
        self._caches = self._beside_notebook(_with_real_paths(_folders_in(_CACHE_VARIABLES)))
        temporary = ("/tmp", "/var/tmp", "/dev/shm", *_folders_in(_TEMPORARY_VARIABLES))
        self._temporary_folders = {os.path.realpath(folder) for folder in temporary}
        self.store: tuple[str, ...] = ()
        """The folders of the current task, each ending in a separator."""

    def _beside_notebook(self, folders: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(folder for folder in folders if not self._folder.startswith(folder))

    def _tail(self, path: str) -> str:
        """A path from the notebook's folder on, if it is in that folder, with forward slashes."""
        tail = path[len(self._folder) - 1 :] if path.startswith(self._folder) else path
        return tail.replace(os.sep, "/")

    def ignores_writing(self, path: str) -> bool:
        return bool(
            f"{path}{os.sep}".startswith(self.store + self._caches)
            or _HARMLESS_DEVICES.match(path)
            or (path.endswith("-shm") and os.path.isfile(path[:-4]))  # SQLite's index of its log
            or _CACHES.search(self._tail(path))
        )

    def ignores_reading(self, path: str) -> bool:
        if f"{path}{os.sep}".startswith(self._installed):
            return True
        tail = self._tail(path)
        if _SETTINGS_AMONG_CACHES.search(tail) and not is_in_packages(tail):
            return False
        is_system = len(tail) == len(path) and _SYSTEM.match(path)
        return bool(is_system or _CODE.search(tail)) or self.ignores_writing(path)

    def is_temporary_folder(self, folder: str) -> bool:
        return folder in self._temporary_folders

    def is_scratch(self, path: str, is_exclusive_file: bool) -> bool:
        """Whether a new file or folder is by its name and place one that only its maker knows of."""
        folder, name = os.path.split(path)
        is_test = is_exclusive_file and _WRITABILITY_TEST.fullmatch(name)  # `tempfile.gettempdir`
        return folder in self._temporary_folders and bool(is_test or _SCRATCH_NAME.match(name))


def _folders_in(variables: Iterable[str]) -> list[str]:
    return [os.path.abspath(folder) for name in variables if (folder := os.environ.get(name))]
