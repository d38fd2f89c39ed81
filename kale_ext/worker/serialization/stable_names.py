"""The names by which saved values refer to our own functions and classes.

pickle would write a function's module, and the value would no longer load once the function had moved.
So each one is written as a persistent id from this table. To move or rename a function, change the right
side only. A name on the left is in users' stores for good, and so are the arguments that its function takes.

This module needs only the standard library, as a pod imports it before it has our dependencies.
"""

import mmap
import sys
from functools import cache
from importlib import import_module

_HERE = "kale_ext.worker.serialization"

STABLE_NAMES: dict[str, tuple[str, str]] = {
    "kale:function.make": (f"{_HERE}.functions", "_make_function"),
    "kale:function.set_attributes": (f"{_HERE}.functions", "_set_attributes"),
    "kale:function.make_cell": (f"{_HERE}.functions", "_make_cell"),
    "kale:function.make_cached": (f"{_HERE}.functions", "_make_cached"),
    "kale:function.fill_cached": (f"{_HERE}.functions", "_fill_cached"),
    "kale:class.make": (f"{_HERE}.classes", "_make_class"),
    "kale:class.fill": (f"{_HERE}.classes", "_fill_class"),
    "kale:class.make_member": (f"{_HERE}.classes", "_make_member"),
    "kale:class.fill_member": (f"{_HERE}.classes", "_fill_member"),
    "kale:instance.make": (f"{_HERE}.instances", "_make"),
    "kale:instance.fill": (f"{_HERE}.instances", "_fill"),
    "kale:attributes.fill": (f"{_HERE}.pickling_hooks", "_fill"),
    "kale:stdlib.make_view": (f"{_HERE}.stdlib", "_make_view"),
    "kale:stdlib.make_proxy": (f"{_HERE}.stdlib", "_make_proxy"),
    "kale:stdlib.make_closed_file": (f"{_HERE}.stdlib", "_make_closed_file"),
    "kale:stdlib.make_lock": (f"{_HERE}.stdlib", "_make_lock"),
    "kale:file.make_raw": (f"{_HERE}.open_files", "_make_raw"),
    "kale:file.make_buffered": (f"{_HERE}.open_files", "_make_buffered"),
    "kale:file.make_text": (f"{_HERE}.open_files", "_make_text"),
    "kale:file.make_zip": (f"{_HERE}.open_files", "_make_zip"),
    "kale:file.make_npz": (f"{_HERE}.open_files", "_make_npz"),
    "kale:file.make_hdf5": (f"{_HERE}.open_files", "_make_hdf5"),
    "kale:connection.make_closed": (f"{_HERE}.connections", "_make_closed"),
    "kale:connection.make_sqlite": (f"{_HERE}.connections", "_make_sqlite"),
    "kale:connection.make_cursor": (f"{_HERE}.connections", "_make_cursor"),
    "kale:connection.make_duckdb": (f"{_HERE}.connections", "_make_duckdb"),
    "kale:numpy.make_array": (f"{_HERE}.numpy_arrays", "_make_array"),
    "kale:numpy.make_from_buffer": (f"{_HERE}.numpy_arrays", "_make_from_buffer"),
    "kale:numpy.make_view": (f"{_HERE}.numpy_arrays", "_make_view"),
    "kale:numpy.make_object_view": (f"{_HERE}.numpy_arrays", "_make_object_view"),
    "kale:numpy.finish": (f"{_HERE}.numpy_arrays", "_finish"),
    "kale:torch.make_tensor": (f"{_HERE}.torch_tensors", "_make_tensor"),
    "kale:torch.make_spent_tensor": (f"{_HERE}.torch_tensors", "_make_spent_tensor"),
    "kale:torch.finish": (f"{_HERE}.torch_tensors", "_finish"),
    "kale:torch.make_storage": (f"{_HERE}.torch_tensors", "_make_storage"),
    "kale:torch.storage_of_array": (f"{_HERE}.torch_tensors", "_storage_of_array"),
    "kale:torch.array_of_tensor": (f"{_HERE}.torch_tensors", "_array_of_tensor"),
    # The markers among the values of process state
    "kale:Removed": ("kale_ext.worker.process_state.settings", "Removed"),
    "kale:Unpatched": ("kale_ext.worker.process_state.modules", "Unpatched"),
    # What a notebook can put into a variable: `type(get_ipython())`, and all that `kale_ext` exports
    "kale:shell": ("ipykernel.zmqshell", "ZMQInteractiveShell"),
    "kale:log_metric": ("kale_ext.worker.log_metric", "log_metric"),
    "kale:Pipeline": ("kale_ext.api.pipeline", "Pipeline"),
    "kale:KaleError": ("kale_ext.model.errors", "KaleError"),
    "kale:UsageError": ("kale_ext.model.errors", "UsageError"),
    "kale:ClusterError": ("kale_ext.model.errors", "ClusterError"),
    "kale:InvalidNotebookError": ("kale_ext.model.errors", "InvalidNotebookError"),
    "kale:UnreadableNotebookError": ("kale_ext.model.errors", "UnreadableNotebookError"),
}
"""For each stable name, the module and the attribute that it stands for today."""


@cache
def object_named(name: str) -> object:
    """The function or class that has this stable name."""
    module, attribute = STABLE_NAMES[name]
    return getattr(import_module(module), attribute)


def names_by_id() -> dict[int, str]:
    """The stable names of the objects that are imported so far, by each object's `id`."""
    return {
        id(getattr(sys.modules[module], attribute)): name
        for name, (module, attribute) in STABLE_NAMES.items()
        if hasattr(sys.modules.get(module), attribute)
    }


def holds_function(pickled: bytes | mmap.mmap) -> bool:
    """Whether a pickle has a function's bytecode in it."""
    return pickled.find(b"kale:function.") >= 0


def holds_code(pickled: bytes | mmap.mmap) -> bool:
    """Whether a pickle has a notebook's function or class in it, also if it is older than stable names."""
    signs = (b"kale:function.", b"kale:class.", b"values.functions", b"values.classes")
    return any(pickled.find(sign) >= 0 for sign in signs)
