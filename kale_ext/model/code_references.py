"""What a piece of code names, whether or not that line ever runs."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class CodeReferences:
    imports: set[str] = field(default_factory=set)
    """Dotted paths. `from a import b` gives "a.b", which need not be a module."""
    bare_imports: set[str] = field(default_factory=set)
    """Those written `import a.b`, with no new name: how a plug-in is switched on."""
    optional_imports: set[str] = field(default_factory=set)
    """Those in a `try` block."""
    names: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    """Its one-line strings, and the words of its magics and shell commands."""
    last_name: str | None = None
    """The variable that stands alone on its last line."""
    has_branches: bool = False
    runs_programs: bool = False
