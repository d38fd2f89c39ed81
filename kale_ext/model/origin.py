"""Where a cached result was made, and the names by which code can find that out."""

from dataclasses import dataclass

_OF_MODULES = {"__file__", "__path__", "__spec__", "__loader__", "__cached__", "co_filename", "extract_stack"}
_OF_MODULES |= {"getfile", "getabsfile", "getsourcefile", "find_spec", "resources", "filename", "pathname"}
_OF_MODULES |= {"traceback", "vars", "__dict__", "__globals__", "getmembers", "path_importer_cache"}
_OF_MODULES |= {"__code__", "__traceback__", "exc_info", "_getframe", "currentframe", "gi_code", "gi_frame"}
_WORDS = {
    "folder": _OF_MODULES
    | {"getcwd", "getcwdb", "cwd", "abspath", "absolute", "realpath", "relpath", "resolve", "posix", "ctypes"}
    | {"__session__", "__vsc_ipynb_file__", "_dh", "starting_dir"},
    "environment": _OF_MODULES | {"executable", "prefix", "exec_prefix", "sysconfig", "getsitepackages"},
    "machine": {"gethostname", "getfqdn", "uname", "platform", "getuid", "geteuid", "getlogin", "getnode"}
    | {"cpu_count", "process_cpu_count", "sched_getaffinity"},
}
"""By field of `Origin`, the names with which code may learn it, even where no call can be watched."""
_CHANGES = {
    "folder": "the notebook's folder was moved",
    "environment": "its Python's environment is in another folder",
    "machine": "its result is from another machine",
}


@dataclass(frozen=True, slots=True)
class Origin:
    """What differs when a project is moved, or is cloned to another machine."""

    folder: str
    """The real path of the notebook's folder."""
    environment: str
    """The prefix of the kernel's Python, such as the folder of a virtual environment."""
    home: str
    machine: str
    """A digest of the machine's name, system and cores, and of the user's id."""
    links: str
    """A digest of all that adds folders to that Python's path, such as editable installs."""

    def is_at(self, other: "Origin") -> bool:
        """Whether no path differs. Then a new install counts only for the code that imports from it."""
        return (self.folder, self.environment, self.home) == (other.folder, other.environment, other.home)

    def telling_words(self, other: "Origin") -> dict[str, str]:
        """The names with which code could tell the two origins apart, each with the reason to give."""
        return {
            word: f"{_CHANGES[field]}, and it uses {word}"
            for field in reversed(_WORDS)
            if getattr(self, field) != getattr(other, field)
            for word in _WORDS[field]
        }
