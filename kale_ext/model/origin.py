"""Where a cached result was made, and the names by which code can find that out."""

from dataclasses import dataclass

LOCATION_WORDS = frozenset(
    {"getcwd", "getcwdb", "cwd", "abspath", "absolute", "realpath", "relpath", "resolve", "posix", "ctypes"}
    | {"__file__", "__path__", "__spec__", "__loader__", "__cached__", "__session__", "__vsc_ipynb_file__"}
    | {"co_filename", "getfile", "getabsfile", "getsourcefile", "extract_stack", "_dh", "starting_dir"}
)
"""Code with one of these names may learn where its folder is, even where no call of it can be watched."""


@dataclass(frozen=True, slots=True)
class Origin:
    """The absolute paths that differ when a project is moved, or is cloned to another machine."""

    folder: str
    """The real path of the notebook's folder."""
    environment: str
    """The prefix of the kernel's Python, such as the folder of a virtual environment."""
    home: str
    links: str
    """A digest of all that adds folders to that Python's path, such as editable installs."""

    def is_at(self, other: "Origin") -> bool:
        """Whether nothing has moved. Then a new install counts only for the code that imports from it."""
        return (self.folder, self.environment, self.home) == (other.folder, other.environment, other.home)
