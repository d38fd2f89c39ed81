"""The table of programs whose results follow from their arguments, their environment and the files they use.

The monitor cannot see a program read the clock, and the C library asks for random bytes in every process.
So a program is reused only if it has a row here, and is the system's own. Those that it starts are looked up
in their turn.
"""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

_SYSTEM_FOLDERS = ("/bin", "/usr/bin")
_MAX_SCRIPT_BYTES = 1 << 20
_KERNELS_FILES = re.compile(r"(?<![\w.])/(proc|sys)\b")
# What a shell knows without a file or a program: ids, times, random numbers and limits, and computed code
_VOLATILE_SHELL = re.compile(
    r"\$\{?[$!]|RANDOM|SECONDS|EPOCH|PID\b|HOSTNAME|%[-\d.]*\(|@P\}|\s-(nt|ot|N)\s"
    r"|(^|[;&|({`!]|\b(do|then|else|if|elif|while|until|command|builtin))\s*(times?|eval|jobs|ulimit|umask|coproc)\b"
    r"|\b(read\s[^;\n]*-\w*t|wait\s+-)|/dev/(stdin|fd)|(\bsource|(^|[\s;])\.)\s+<",
    re.MULTILINE,
)


class Program(NamedTuple):
    """What is known of a program."""

    unsafe_argument: str = ""
    """A pattern for the start of an argument with which its result may differ each time."""
    is_shell: bool = False
    keeps_times: bool = False
    """It writes the times or modes of the files that it reads into its output."""
    overwrites: bool = False
    """It looks at a file before it overwrites it, and what it finds there changes nothing."""
    nests: bool = False
    """Given a folder to make that is there already, it makes one inside that."""
    lists_folders: bool = True
    """If not, it opens a folder only to make files in it."""


def _options(letters: str, words: str) -> str:
    """A pattern for these short options, also in a cluster, and for long ones that start with these words."""
    return rf"-[^-\s]*[{letters}]|--({'|'.join(words.split())})"


_PLAIN = (
    "cat tac head cut paste join comm uniq wc tr nl rev fold fmt expand unexpand column split csplit od "
    "seq echo printf expr true false yes sleep basename dirname realpath readlink pwd xargs env tee cmp "
    "grep sed iconv base64 md5sum sha1sum sha256sum sha512sum cksum mkdir rmdir ln"
)
_SAFE_FIND = "i?name|i?path|i?regex|type|maxdepth|mindepth|not|o|or|a|and|print0?|prune|exec|empty|L|P|H"
_TABLE: dict[str, Program] = {
    **dict.fromkeys(_PLAIN.split(), Program()),
    **dict.fromkeys(("dash", "bash"), Program(is_shell=True)),
    **dict.fromkeys(("test", "["), Program("-(nt|ot|N)$")),
    **dict.fromkeys(("mawk", "gawk"), Program(r"-[^Fv]|(?s:.*)(rand|time *\(|PROCINFO|@)")),
    **dict.fromkeys(
        ("gzip", "bzip2", "xz", "zip"), Program(_options("ePv", "enc pas verb"), keeps_times=True)
    ),
    "tail": Program(_options("fF", "f p")),
    "sort": Program(_options("R", "ra so")),
    "jq": Program(r"-\w*[fL]|--from|(?s:.*)\b(now|import|include)\b"),
    "ls": Program(r"-[1aAdpRrm]*[^1aAdpRrm]"),
    "find": Program(rf"-(?!({_SAFE_FIND})$)"),
    "cp": Program(_options("nuib", "n u i b"), keeps_times=True, overwrites=True, nests=True),
    "mv": Program(_options("nuib", "n u i b"), overwrites=True),
    "tar": Program(
        _options("kNgG", "k sk new af mt li inc tot check rem pax"), keeps_times=True, overwrites=True
    ),
    "rm": Program(_options("iI", "i"), overwrites=True),
    "unzip": Program(),
}
_OVERWRITING = re.compile(r"unzip -q*oq*|mkdir (-p|--parents)|tar (-[a-z]*x[a-z]*|--extract)")
"""The programs, each with its first argument, that go on alike whether or not their outputs exist."""


def safe_program(executable: str, arguments: Sequence[str]) -> Program | None:
    """The row of the program that a command starts, or None if its result may differ each time."""
    folder, name = os.path.split(os.path.realpath(executable))
    if interpreter := _interpreter_of(executable):
        return safe_program(interpreter[0], [*interpreter[1:], executable, *arguments])
    program = _TABLE.get(name) if folder in _SYSTEM_FOLDERS else None
    if program is None or any(map(_KERNELS_FILES.search, arguments)):
        return None
    if program.is_shell:
        # Without a command or a script among its arguments, it runs what it reads from a pipe.
        options = [word for word in arguments[:2] if word.startswith("-")]
        has_code = len(arguments) > len(options) and not re.search(r"[sil]|--", "".join(options))
        return program if has_code and not any(map(_VOLATILE_SHELL.search, arguments)) else None
    if name == "tar" and arguments:  # Its first argument needs no dash.
        arguments = [f"-{arguments[0]}", *arguments] if not arguments[0].startswith("-") else arguments
    if program.unsafe_argument and any(re.match(program.unsafe_argument, word) for word in arguments):
        return None
    if arguments and _OVERWRITING.fullmatch(f"{name} {arguments[0]}"):
        return Program(overwrites=True, lists_folders=False)
    return program


def is_safe_script(path: str) -> bool:
    """Whether a file that a shell opens would be safe to run. A shell does not tell its scripts from data."""
    try:
        with open(path, errors="replace") as file:
            text = file.read(_MAX_SCRIPT_BYTES)
    except OSError:
        return True
    code = re.sub(r"(?m)^\s*#[^$`\n]*$", "", text)
    return not (_VOLATILE_SHELL.search(code) or _KERNELS_FILES.search(code))


def _interpreter_of(path: str) -> list[str]:
    """The command in the first line of a script. Empty for any other file."""
    try:
        with open(path, "rb") as file:
            line = file.readline(256)
    except OSError:
        return []
    return os.fsdecode(line[2:]).strip().split(maxsplit=1) if line.startswith(b"#!") else []
