"""Parses a YAML or JSON document of parameter values.

YAML guesses a type from how a value is spelt: `no` is false, `007` is 7, `1.10` is 1.1 and `1e-3` is text.
Here a value stays as it was written, so that its parameter's type decides, as it does for `-p`.
"""

import json
from typing import Any

import yaml

from kale_ext.analysis.parameters import Quoted, Unquoted
from kale_ext.model.errors import UsageError

_NULL = "tag:yaml.org,2002:null"


class _Loader(yaml.SafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        is_standard = node.tag in self.yaml_constructors
        if isinstance(node, yaml.ScalarNode) and is_standard and node.tag != _NULL:
            return Unquoted(node.value) if node.style is None else Quoted(node.value)
        return super().construct_object(node, deep=True)


def parse_parameters(content: bytes, name: str) -> dict[str, Any]:
    """The values in a file's content, for `check_overrides`. `name` is the file's, for errors."""
    try:
        text = content.decode(json.detect_encoding(content))
        values = _parse(text)
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may hold a secret.
        where = f" in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{name} is neither YAML nor JSON: {error.problem}{where}.") from None
    except (yaml.YAMLError, RecursionError):
        raise UsageError(f"{name} is neither YAML nor JSON.") from None
    if values is None:
        return {}
    if not isinstance(values, dict):
        raise UsageError(f"{name} must give each parameter by name, on a line such as `alpha: 0.1`.")
    return {str(key): value for key, value in values.items()}


def _parse(text: str) -> Any:
    try:  # JSON is not quite YAML: it may be indented with tabs.
        values = json.loads(text, parse_int=Unquoted, parse_float=Unquoted)
    except json.JSONDecodeError:
        return yaml.load(text, _Loader)
    if not isinstance(values, dict):
        return values
    return {key: Quoted(value) if type(value) is str else value for key, value in values.items()}
