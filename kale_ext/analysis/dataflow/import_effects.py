"""What imports and magics do to the notebook's state."""

import re

from kale_ext.analysis.dataflow.abstract_values import Value, new
from kale_ext.analysis.dataflow.side_effects import mentions_import_state, package_of
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.ir import ops


def apply_import(state: AbstractState, op: ops.Import, is_certain: bool) -> Value:
    """Record an import, and return its value.

    It `is_certain` if it stands outside all functions and branches.
    """
    side_effects = state.side_effects
    if op.module == "__main__":
        return state.access_all_globals("import __main__", op.line, changes=True, binds=True)
    if state.is_own(op.module):
        if state.names.read(f" import {op.module}", "hidden") is None:
            state.names.bind(f" import {op.module}", ())
            state.names.part.note_outside_effect(f"imports your own module {op.module}")
            state.logs_beyond_console = True
            side_effects.set_process_state(f"the state of your own module {op.module}", affects_imports=True)
    elif is_certain and not op.module.startswith("."):
        # `from package import name` may import a submodule.
        imported = op.path if len(op.path) > len(op.module) else op.module
        if state.names.part.kind != "replayable":
            side_effects.imports[imported] = None
        if not side_effects.import_state_changed:
            side_effects.early_imports[imported] = None
    if op.star:
        state.star_module = op.module
        state.may_bind_anything(f"from {op.module} import *")
    state.names.use(state.library(op.path), "")
    return state.library(op.path)


def apply_magic(state: AbstractState, op: ops.Effect) -> Value:
    """Record what a magic does beyond the Python in it, and return its value."""
    match op.kind:
        case "shell":
            state.names.bind("_exit_code", ())
            state.run_program(op.subject, op.line)
        case "opaque" | "inspect":
            state.star_module = None
            state.access_all_globals(
                op.subject, op.line, changes=op.kind == "opaque", binds=op.kind == "opaque"
            )
        case "process":
            state.side_effects.set_process_state(op.subject)
        case "setting":
            if re.match(r"%(re)?load_ext (?!autoreload)", op.subject):
                state.has_unseen_names = True
            if op.subject.startswith("%matplotlib "):
                state.side_effects.plot("use", op.subject)
            state.side_effects.set_process_state(op.subject, mentions_import_state(op.subject))
        case "write":
            state.side_effects.use_file(op.subject, "write")
            if op.subject.endswith(".py"):
                state.own_modules.add(package_of(op.subject))
                state.side_effects.set_process_state(f"your own module {op.subject}", affects_imports=True)
    return new("container")
