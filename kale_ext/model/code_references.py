"""What a span of code mentions, which tells the Kubeflow compiler what a pod will need."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(slots=True)
class CodeReferences:
    """The imports, names and strings in a span of code, whether or not their lines ever run."""

    imports: set[str] = field(default_factory=set)
    """The dotted path of each import. `from a import b` gives "a.b", which need not be a module."""
    bare_imports: set[str] = field(default_factory=set)
    """The imports written `import a.b`, with no new name, which is how a plug-in is switched on."""
    optional_imports: set[str] = field(default_factory=set)
    """The imports that may fail without harm, such as those in a `try` block."""
    names: set[str] = field(default_factory=set)
    """The variables that the code reads."""
    attributes: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    """The code's one-line strings, and the words of its magics and shell commands."""
    last_name: str | None = None
    """The variable that stands alone on the code's last line."""
    has_branches: bool = False
    """Whether the code has an `if` or a `try` statement."""
    runs_programs: bool = False
    """Whether the code may start other programs, by a shell command or with `subprocess`."""


def words_in(references: Iterable[CodeReferences]) -> set[str]:
    """The names and attributes in some code, and the original name of each thing that it imports."""
    return {
        word
        for each in references
        for word in (*each.names, *each.attributes, *(path.rpartition(".")[2] for path in each.imports))
    }
