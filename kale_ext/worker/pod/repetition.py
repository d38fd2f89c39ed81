"""Tells whether Argo has started this pod as a repeat of an earlier one.

With the stock settings of Kubeflow 2.17, Argo repeats a pod that was deleted, and then each pipeline around
it, with the steps that had succeeded. A task's own retry limit does not hold for those pipelines.
"""

import os
import re

from kale_ext.model.pod import ARGO_NODE_VARIABLE
from kale_ext.model.run import Failure


def repeated_pod() -> Failure | None:
    """A failure if this pod is such a repeat. Argo counts the tries in a node's name: `root(0).train(1)`."""
    if not re.search(r"\([1-9]\d*\)", os.environ.get(ARGO_NODE_VARIABLE, "")):
        return None
    message = (
        "Argo has started this task again, as a pod of the run was lost. Its steps may have had their "
        "outside effects already, so they are not run. Start a new run."
    )
    return Failure("engine", message, code="pod-lost")
