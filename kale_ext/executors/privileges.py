"""Keeps `sudo` and its like working in a notebook that runs them."""

import re
from dataclasses import replace

from kale_ext.executors.kernel import Kernel
from kale_ext.model.plan import Plan
from kale_ext.model.traces import WATCH_VARIABLE

_PRIVILEGED_PROGRAM = re.compile(
    r"\b(sudo|doas|pkexec|crontab|fusermount3?|sshfs|gcsfuse|s3fs|podman|buildah|singularity|apptainer)\b"
    r"""|(?:[!"'|;&]|^)\s*(su|u?mount|ping)[\s"']""",
    re.MULTILINE,
)


def kernel_for(plan: Plan, kernel: Kernel) -> Kernel:
    """The kernel in which to run a plan: if its code names such a program, one that may gain privileges.

    To have system calls watched, an ordinary user's process must give that up for good.
    """
    spans = [span for part in plan.parts for span in part.code_spans]
    spans += [replayable.span for replayable in plan.replayables]
    is_named = any(_PRIVILEGED_PROGRAM.search(span.source) for span in spans)
    if not is_named or kernel.environment().get(WATCH_VARIABLE) == "audit":
        return kernel
    return replace(kernel, variables=kernel.variables | {WATCH_VARIABLE: "privileged"})
