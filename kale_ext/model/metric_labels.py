"""The names under which metrics are shown. Records keep them under Kubeflow's names, as `test-accuracy`."""

from collections import Counter
from collections.abc import Mapping


def metric_labels(variables: Mapping[str, str]) -> dict[str, str]:
    """Each metric's label, by its name. `variables` has each metric's variable, by that name too.

    The label is the variable, as the user typed it. Where included notebooks have metrics of one variable,
    the notebook's name comes first, as in `child/test_accuracy`.
    """
    uses = Counter(variables.values())
    labels = {}
    for name, variable in variables.items():
        own = variable.lower().replace("_", "-")
        if uses[variable] == 1 or name == own:
            labels[name] = variable
        elif name.endswith(f"-{own}"):
            labels[name] = f"{name.removesuffix(f'-{own}')}/{variable}"
        else:
            labels[name] = name
    return labels


def labelled_metrics(
    values: Mapping[str, object], flags: Mapping[str, str], labels: Mapping[str, str]
) -> dict[str, object]:
    """By label, each metric's value, or the flag that says why it has none."""
    found = {**values, **{name: flag for name, flag in flags.items() if values.get(name) is None}}
    return {labels.get(name, name): value for name, value in found.items()}
