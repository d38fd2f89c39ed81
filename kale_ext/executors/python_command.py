"""Takes apart the command with which a kernelspec starts Python."""

from collections.abc import Sequence

CONNECTION_FILE = "/ipykernel_kale/kernel-kale.json"
"""What a worker is told for its connection file. There is none, as no client connects."""

_KERNEL_MODULES = ("ipykernel_launcher", "ipykernel")


def split_flags(arguments: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Split Python's arguments into its own flags, and the program with its arguments.

    The program is a script, `-m MODULE` or `-c CODE`. So `-Bmtool x` gives `-B` and `-m tool x`.
    """
    flags: list[str] = []
    rest = list(arguments)
    while rest and rest[0].startswith("-"):
        flag = rest.pop(0)
        # Letters can be joined, up to the first that takes a value.
        at = 0 if flag.startswith("--") else next((n for n, c in enumerate(flag) if c in "mcXW"), 0)
        if flag[at] in "mc":
            flags += [flag[:at]] if at > 1 else []
            rest[:0] = filter(None, (f"-{flag[at]}", flag[at + 1 :]))
            break
        flags.append(flag)
        if rest and ((at and at == len(flag) - 1) or flag == "--check-hash-based-pycs"):
            flags.append(rest.pop(0))
    return tuple(flags), tuple(rest)


def kernel_module_at(command: Sequence[str]) -> int | None:
    """The index at which a command has `-m ipykernel_launcher` or `-m ipykernel`, if it does."""
    places = range(len(command) - 1)
    return next((n for n in places if command[n] == "-m" and command[n + 1] in _KERNEL_MODULES), None)
