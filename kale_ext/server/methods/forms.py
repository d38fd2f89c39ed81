"""The RPC methods that check what a user has typed in the sidebar's forms."""

from typing import Any

from pydantic import Field

from kale_ext.analysis.parameters import checked_value, literal
from kale_ext.kubeflow.setting_checks import SettingProblem, setting_problems
from kale_ext.masking.names import is_secret_parameter
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import Parameter
from kale_ext.server.methods.common import NotebookParams, Params, Result
from kale_ext.server.methods.notebook import detect_dependencies
from kale_ext.server.workspace import Workspace
from kale_ext.store.blobs import digest_of


class TypedValue(Params):
    """What was typed for a parameter."""

    text: str
    replaces: str | None = Field(
        None, description="What an earlier check gave for it. Null if it was typed in this very notebook."
    )


class CheckValuesParams(NotebookParams):
    values: dict[str, TypedValue] = Field(description="By parameter, what was typed for it.")


class CheckedValue(Result):
    """Whether a typed value still counts, and whether a run would take it."""

    replaces: str = Field(description="A digest of the notebook's own value, for later checks.")
    is_outdated: bool = Field(description="Whether the notebook's own value has been edited since.")
    is_secret: bool = Field(description="Whether it or the notebook's value is a secret, not to be stored.")
    value: Any = Field(description="The text as a value of the parameter's type. Null with a problem.")
    problem: str | None = Field(description="Why a run would refuse it.")


def check_values(workspace: Workspace, params: CheckValuesParams) -> dict[str, CheckedValue]:
    """Check the values typed for parameters. Those that the notebook does not have now are left out."""
    parameters = detect_dependencies(workspace, params).parameters
    return {
        each.name: _checked(each, params.values[each.name])
        for each in parameters
        if each.name in params.values
    }


def _checked(parameter: Parameter, typed: TypedValue) -> CheckedValue:
    own = digest_of((parameter.computed or literal(parameter.default)).encode())
    value = problem = None
    try:
        value = checked_value(parameter, typed.text)
    except UsageError as error:
        problem = str(error)
    candidates = (typed.text, value, parameter.default)
    return CheckedValue(
        replaces=own,
        is_outdated=typed.replaces not in (None, own),
        is_secret=any(
            is_secret_parameter(parameter.secret_variable or parameter.name, each) for each in candidates
        ),
        value=value,
        problem=problem,
    )


def check_settings(workspace: Workspace, params: NotebookParams) -> list[SettingProblem]:
    """What compiling, submitting or Kubeflow would refuse in the notebook's settings. No server is asked."""
    pipeline = workspace.open(params)
    root = workspace.root.folder
    return list(setting_problems(pipeline.path, pipeline.settings, lambda: pipeline.plan, root))
