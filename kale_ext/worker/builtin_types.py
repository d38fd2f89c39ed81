"""Changes a built-in type itself. A subclass would not do, as native code and `type(x) is` name the type."""

import ctypes
import gc
from typing import Any


def set_attribute(owner: Any, name: str, value: object) -> None:
    """Set an attribute, also of a built-in type."""
    try:
        setattr(owner, name, value)
    except TypeError:
        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
