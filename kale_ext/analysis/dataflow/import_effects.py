"""What imports and magics do to the notebook's state."""

from kale_ext.analysis.dataflow.abstract_values import Value, new
from kale_ext.analysis.dataflow.side_effects import mentions_import_state, package_of
from kale_ext.analysis.dataflow.state import AbstractState
from kale_ext.analysis.ir import ops


def follow_import(world: AbstractState, op: ops.Import, is_certain: bool) -> Value:
    """`is_certain` if it stands outside all functions and branches."""
    surroundings = world.surroundings
    if op.module == "__main__":
        return world.see_everything("import __main__", op.line, changes=True, binds=True)
    if world.is_own(op.module):
        if world.names.read(f" import {op.module}", "hidden") is None:
            world.names.bind(f" import {op.module}", ())
            surroundings.set_process_state(f"the state of your own module {op.module}", affects_imports=True)
    elif is_certain and not op.module.startswith("."):
        # `from package import name` may import a submodule.
        imported = op.path if len(op.path) > len(op.module) else op.module
        if world.names.part.kind != "replayable":
            surroundings.imports[imported] = None
        if not surroundings.imports_disturbed:
            surroundings.early_imports[imported] = None
    if op.star:
        world.star_module = op.module
        world.may_bind_anything(f"from {op.module} import *")
    world.names.use(world.library(op.path), "")
    return world.library(op.path)


def follow_magic(world: AbstractState, op: ops.Effect) -> Value:
    match op.kind:
        case "shell":
            world.names.bind("_exit_code", ())
            world.barrier(op.subject, op.line)
        case "opaque" | "inspect":
            world.star_module = None
            world.see_everything(op.subject, op.line, changes=op.kind == "opaque", binds=op.kind == "opaque")
        case "process":
            world.surroundings.set_process_state(op.subject)
        case "setting":
            if op.subject.startswith("%matplotlib "):
                world.surroundings.plot("use", op.subject)
            world.surroundings.set_process_state(op.subject, mentions_import_state(op.subject))
        case "write":
            world.surroundings.use_file(op.subject, "write")
            if op.subject.endswith(".py"):
                world.own_modules.add(package_of(op.subject))
                world.surroundings.set_process_state(f"your own module {op.subject}", affects_imports=True)
    return new("container")
