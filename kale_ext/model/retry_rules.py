"""Decides whether a failed part gets another try, and words the notice. Runs and pods both ask here."""

from typing import NamedTuple

from kale_ext.model.manifest import Manifest, describe

HAS_EFFECTS = "has changed files or other things outside the notebook"
"""An obstacle: why a part cannot run again, as the end of a sentence about it."""


class Blocker(NamedTuple):
    """An earlier part that a new process would have to run again, and that must not run again."""

    title: str
    obstacle: str


def obstacle_in(changed_file: str | None) -> str:
    """The obstacle that a part has if a file which it used has changed since. Empty if none has."""
    return f"used {changed_file} before that changed" if changed_file else ""


def refusal(failed: Manifest, blocker: Blocker | None, has_process: bool) -> str:
    """Why a part that has retries left gets none, as the end of a sentence about it. Empty if it gets one.

    Without a blocker the try is made in a new process. With one it needs the old process, and its old inputs.
    """
    if blocker and not has_process:
        return f"is not tried again: it needs a second run of {blocker.title}, which {blocker.obstacle}."
    if blocker and failed.changed_input:
        return (
            f"is not tried again: it may have changed {describe(failed.changed_input)} before it failed, and "
            f"what {blocker.title} left in the process cannot be made again. "
            "Make that value in the step itself."
        )
    return ""


def announcement(message: str, number: int, allowed: int, blocker: Blocker | None) -> str:
    """The notice of a retry after a failure with this message, as the end of a sentence about the part."""
    place = f" It goes on in the same process, with what {blocker.title} left there." if blocker else ""
    return f"failed: {message} Retry {number} of {allowed}.{place}"
