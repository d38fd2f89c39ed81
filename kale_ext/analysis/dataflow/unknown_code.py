"""Finds what the user's own modules and unknown libraries can change without being given it again."""

from kale_ext.analysis.dataflow.abstract_values import AbstractObject, Value, reachable
from kale_ext.analysis.dataflow.state import AbstractState


def is_within_reach_of_unknown_code(state: AbstractState, name: str) -> bool:
    """Whether unknown code may hold a part of a variable's value, or a function that binds the variable.

    Such code may keep all that it has made or was given, and reaches the globals of the functions in that.
    `state` is that of a cautious walk.
    """

    def value_of(variable: str) -> Value:
        binding = state.names.bindings.get(variable)
        return binding.value if binding else ()

    held: set[AbstractObject] = set()
    waiting = tuple(state.given_to_unknown_code)
    while found := set(reachable(waiting)) - held:
        held |= found
        functions = [each.closure.code for each in found if each.closure]
        if any(name in function.writes for function in functions):
            return True
        waiting = tuple(each for function in functions for read in function.reads for each in value_of(read))
    return any(
        state.is_unknown(each.package) or (each in held and each.kind in ("data", "container", "library"))
        for each in reachable(value_of(name))
    )
