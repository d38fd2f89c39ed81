"""What the pickles that are older than stable names refer to. They name our modules as those were then.

These tables are frozen: they describe files that exist already. Nothing imports this module until such a
pickle is loaded.
"""

import re
from typing import Literal

_VALUES = "kale_ext.worker.values"

GLOBALS: dict[tuple[str, str], str] = {
    (f"{_VALUES}.functions", "_make_function"): "kale:function.make",
    (f"{_VALUES}.functions", "_set_attributes"): "kale:function.set_attributes",
    (f"{_VALUES}.functions", "_make_cell"): "kale:function.make_cell",
    (f"{_VALUES}.functions", "_make_cached"): "kale:function.make_cached",
    (f"{_VALUES}.functions", "_fill_cached"): "kale:function.fill_cached",
    (f"{_VALUES}.classes", "_make_class"): "kale:class.make",
    (f"{_VALUES}.classes", "_fill_class"): "kale:class.fill",
    (f"{_VALUES}.classes", "_make_member"): "kale:class.make_member",
    (f"{_VALUES}.classes", "_fill_member"): "kale:class.fill_member",
    (f"{_VALUES}.instances", "_make"): "kale:instance.make",
    (f"{_VALUES}.instances", "_fill"): "kale:instance.fill",
    (f"{_VALUES}.standard", "_make_view"): "kale:stdlib.make_view",
    (f"{_VALUES}.standard", "_make_proxy"): "kale:stdlib.make_proxy",
    (f"{_VALUES}.standard", "_make_closed_file"): "kale:stdlib.make_closed_file",
    (f"{_VALUES}.standard", "_make_lock"): "kale:stdlib.make_lock",
    (f"{_VALUES}.arrays", "_make_array"): "kale:numpy.make_array",
    (f"{_VALUES}.arrays", "_make_borrower"): "kale:numpy.make_from_buffer",
    (f"{_VALUES}.arrays", "_make_view"): "kale:numpy.make_view",
    (f"{_VALUES}.arrays", "_make_object_view"): "kale:numpy.make_object_view",
    (f"{_VALUES}.arrays", "_finish"): "kale:numpy.finish",
    (f"{_VALUES}.tensors", "_make_tensor"): "kale:torch.make_tensor",
    (f"{_VALUES}.tensors", "_finish"): "kale:torch.finish",
    (f"{_VALUES}.tensors", "_make_storage"): "kale:torch.make_storage",
    (f"{_VALUES}.tensors", "_storage_of_array"): "kale:torch.storage_of_array",
    (f"{_VALUES}.tensors", "_array_of_tensor"): "kale:torch.array_of_tensor",
    ("kale_ext.worker.state.facets", "Removed"): "kale:Removed",
    ("kale_ext.worker.state.modules", "Unpatched"): "kale:Unpatched",
    ("kale_ext.worker.shell", "ZMQInteractiveShell"): "kale:shell",
    ("kale_ext.worker.points", "log_metric"): "kale:log_metric",
    ("kale_ext.service.pipeline", "Pipeline"): "kale:Pipeline",
    ("kale_ext.model.errors", "KaleError"): "kale:KaleError",
    ("kale_ext.model.errors", "UsageError"): "kale:UsageError",
    ("kale_ext.model.errors", "ClusterError"): "kale:ClusterError",
    ("kale_ext.model.errors", "InvalidNotebookError"): "kale:InvalidNotebookError",
    ("kale_ext.model.errors", "UnreadableNotebookError"): "kale:UnreadableNotebookError",
}
"""The stable name of each function and class, by its old module and name."""

CONSTANTS: dict[tuple[str, str], object] = {
    ("kale_ext.worker.namespace", "_RESULT"): re.compile(r"_(\d+)"),
    ("kale_ext.model.diagnostic", "Severity"): Literal["error", "warning", "note"],
    ("kale_ext.model.run", "RunStatus"): Literal["running", "succeeded", "failed", "cancelled"],
    ("kale_ext.model.sweep", "Strategy"): Literal["min", "max", "latest"],
}
"""`re` and `typing` cache what they make. A notebook that wrote one of these got our very object, which
was then saved as a library's object, by our name for it."""
