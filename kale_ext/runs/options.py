"""The options of a run: the one record from which the Python API, the command line and RPC are made.

To add an option, add a field to `RunOptions`. It then shows in `help(Pipeline.run)`, has a flag and a key
in pyproject.toml, and is a parameter of the RPC methods (run `make protocol` for the sidebar's types).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, cast, get_args, get_origin, get_type_hints

Operation = Literal["run", "preview", "sweep", "verify"]
"""What can be done with run options. A preview is a dry run."""


@dataclass(frozen=True, slots=True)
class Option:
    """What is known of a run option beside its name and type."""

    default: Any
    help: str
    metavar: str = ""
    """How the command line's help shows the value."""
    flags: tuple[str, ...] = ()
    """The command line's spellings, if they are not just the option's name."""
    example: str = ""
    """A NAME=VALUE pair, for the error that a malformed one gets."""
    takes_url: bool = False
    """Whether a URL may stand in place of a path."""
    operations: tuple[Operation, ...] = ("run", "preview", "sweep")
    """Those that take the option."""
    needs_support: bool = False
    """Whether only the engines that list the option in `Engine.options` take it."""
    is_destination: bool = False
    """Whether it says where code runs, where it stops or where files go. See `without_destinations`."""
    is_object: bool = False
    """Whether the value is a live Python object, which neither the command line nor RPC can carry."""


_ALL: tuple[Operation, ...] = get_args(Operation)


class RunOptions(TypedDict, total=False):
    """How to run a notebook. Each field's `Option` has its default and its description."""

    engine: Annotated[
        str, Option("local", "What runs the steps.", "NAME", operations=_ALL, is_destination=True)
    ]
    output: Annotated[
        Path | str | None,
        Option(
            None,
            "Where to write the notebook with its outputs; an .html file gets a report without code. "
            "{NAME} in the name stands for a parameter's value.",
            "OUT.ipynb",
            operations=("run",),
            is_destination=True,
        ),
    ]
    force: Annotated[
        bool,
        Option(
            False,
            "Let the output replace a file of another kind, or other work.",
            operations=("run",),
            is_destination=True,
        ),
    ]
    cache: Annotated[bool, Option(True, "Whether results of earlier runs may be used.")]
    kernel: Annotated[
        str | None,
        Option(
            None, "A kernel to use instead of the notebook's.", "NAME", operations=_ALL, is_destination=True
        ),
    ]
    workers: Annotated[
        int | None,
        Option(None, "The most steps at a time; by default the number of cores.", "N", ("-j", "--jobs")),
    ]
    isolated: Annotated[
        bool,
        Option(False, "Give each step a process of its own, as a cluster does.", operations=_ALL),
    ]
    until: Annotated[
        str | None,
        Option(
            None,
            "Run only this step and those above it.",
            "STEP",
            is_destination=True,
            operations=("run", "preview"),
            needs_support=True,
        ),
    ]
    keep: Annotated[
        Sequence[str],
        Option((), "Variables to save although no step reads them.", "NAME", needs_support=True),
    ]
    resources: Annotated[
        Mapping[str, str | float] | None,
        Option(
            None,
            "The budget, by resource; by default this machine's.",
            "NAME=AMOUNT",
            example="memory=8Gi",
            needs_support=True,
        ),
    ]
    default_resources: Annotated[
        Mapping[str, str | float] | None,
        Option(
            None,
            "What a step needs if its tags do not say; may be expressions.",
            "NAME=EXPRESSION",
            example="memory=1Gi",
            needs_support=True,
        ),
    ]
    resource_scopes: Annotated[
        Mapping[str, str] | None,
        Option(
            None,
            "Whether a resource is counted over all jobs (global) or for each (local).",
            "NAME=SCOPE",
            example="db=global",
            needs_support=True,
        ),
    ]
    scheduler: Annotated[
        str | None,
        Option(
            None,
            "The address of a Dask cluster; by default one is started.",
            "ADDRESS",
            is_destination=True,
            operations=_ALL,
            needs_support=True,
        ),
    ]
    cluster: Annotated[
        str | None,
        Option(
            None,
            "A Slurm cluster in your Dask configuration, to start for the run.",
            "NAME",
            is_destination=True,
            operations=_ALL,
            needs_support=True,
        ),
    ]
    client: Annotated[
        object,
        Option(
            None,
            "Your own Dask client or cluster object. It is left open.",
            operations=_ALL,
            needs_support=True,
            is_object=True,
        ),
    ]
    store: Annotated[
        Path | str | None,
        Option(
            None,
            "A folder or an fsspec URL, such as s3://bucket/prefix, for a Dask run's values.",
            "URL",
            takes_url=True,
            is_destination=True,
            operations=_ALL,
            needs_support=True,
        ),
    ]
    sample: Annotated[
        bool,
        Option(False, "Also find what is slow inside each statement. All steps run."),
    ]


@dataclass(frozen=True, slots=True)
class OptionField:
    """One field of `RunOptions`."""

    name: str
    type: Any
    option: Option

    @property
    def flags(self) -> tuple[str, ...]:
        return self.option.flags or (f"--{self.name.replace('_', '-')}",)

    @property
    def classes(self) -> set[object]:
        """The classes that the option's value may be of, without their type arguments."""
        members = get_args(self.type) if type(None) in get_args(self.type) else (self.type,)
        return {get_origin(member) or member for member in members}


@cache
def option_fields(operation: Operation | None = None, *, objects: bool = False) -> tuple[OptionField, ...]:
    """The options that are offered for an operation; all of them by default.

    Only the Python API asks for `objects`, without which an operation's options have none of that kind.
    """
    hints = get_type_hints(RunOptions, include_extras=True)
    fields = [OptionField(name, *get_args(hint)) for name, hint in hints.items()]
    if operation is None:
        return tuple(fields)
    offered = (field for field in fields if operation in field.option.operations)
    return tuple(field for field in offered if objects or not field.option.is_object)


def without_destinations() -> RunOptions:
    """Options for a caller that must not take a project's destinations: each with its plain default."""
    fields = (field for field in option_fields() if field.option.is_destination)
    return cast(RunOptions, {field.name: field.option.default for field in fields})


def with_defaults(options: RunOptions) -> RunOptions:
    """A copy of these options, with the defaults of all others. Raises TypeError for an unknown name."""
    defaults = {field.name: field.option.default for field in option_fields()}
    unknown = sorted(options.keys() - defaults.keys())
    if unknown:
        raise TypeError(f"A run has no option '{unknown[0]}'.")
    complete = cast(RunOptions, {**defaults, **options})
    # Copied once, as the caller may have given an iterator, or may change its list.
    keep = complete["keep"]
    complete["keep"] = (keep,) if isinstance(keep, str) else tuple(keep)
    scheduler: object = complete["scheduler"]
    if not isinstance(scheduler, str | None) and complete["client"] is None:  # As `dask.compute` takes it
        complete["client"], complete["scheduler"] = scheduler, None
    return complete
