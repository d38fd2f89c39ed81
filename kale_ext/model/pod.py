"""What a compiled pipeline tells its pods, and what a pod tells the kfp-local engine."""

from dataclasses import dataclass
from typing import Any

from kale_ext.model.handover import Manifest
from kale_ext.model.plan import Part, Recipe

REHEARSAL_VARIABLE = "KALE_EXT_REHEARSAL"
"""Names the file that holds a `Rehearsal`. It is not set on a cluster."""

LARGEST_EXACT_INT = 2**53 - 1
"""Kubeflow carries every number as a double."""


@dataclass(frozen=True, slots=True)
class Input:
    """A parameter, as Kubeflow carries it."""

    name: str
    type: str
    default: Any
    """As it is sent."""
    as_text: bool = False
    """It travels as a Python literal, as Kubeflow's own types would alter it."""
    optional: bool = False


@dataclass(frozen=True, slots=True)
class Shared:
    """What every pod needs, published once. A long list of recipes is spread over several of these."""

    recipes: tuple[Recipe, ...] = ()
    inputs: tuple[Input, ...] = ()
    ordered_random: bool = True


@dataclass(frozen=True, slots=True)
class PodJob:
    name: str
    after: tuple[str, ...] = ()
    gives: tuple[str, ...] = ()
    """The names whose values later jobs expect to find in this one's output, whoever made them."""
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True, slots=True)
class Rehearsal:
    """How to run the steps when the tasks are processes on the user's machine."""

    python: str
    folder: str
    variables: dict[str, str | None]
    """Changes to the task's environment. None removes a variable."""
    attempts: dict[str, str]
    """The folder for each part's logs and outputs."""
    journal: str
    """The file to which each `Report` is added, as a line."""


@dataclass(frozen=True, slots=True)
class Report:
    """A part has started in `folder`, or it has come to `manifest`."""

    part: str
    folder: str | None = None
    manifest: Manifest | None = None
