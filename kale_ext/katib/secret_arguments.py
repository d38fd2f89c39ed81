"""Keeps secret parameters out of an Experiment. Its trials get them from a Kubernetes Secret."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class SecretArguments:
    """The secret arguments of an Experiment's runs. The Secret has the Experiment's name."""

    values: dict[str, str] = field(default_factory=dict, repr=False)
    """By the key that each has in the Secret."""

    def add(self, key: str, argument: Any) -> dict[str, Any]:
        """Keep an argument, and return what stands for it until `trial_main.revealed` puts it back."""
        self.values[key] = str(argument)
        return {"variable": _variable_of(list(self.values).index(key)), "is_text": isinstance(argument, str)}

    def variables(self, name: str) -> list[dict[str, Any]]:
        """The entries of `env` by which a trial's container gets the values."""
        return [
            {"name": _variable_of(number), "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}
            for number, key in enumerate(self.values)
        ]

    def manifest(self, name: str, experiment: dict[str, Any] | None = None) -> dict[str, Any]:
        """The Secret. If it is given the Experiment, Kubernetes deletes it with that."""
        metadata: dict[str, Any] = {"name": name}
        if experiment:
            owner = {key: experiment[key] for key in ("apiVersion", "kind")}
            metadata["ownerReferences"] = [owner | {"name": name, "uid": experiment["metadata"]["uid"]}]
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": self.values}

    def notice(self, name: str) -> str:
        """How to make the Secret by hand."""
        flags = " ".join(f"--from-literal={key}=..." for key in self.values)
        return (
            f"The Experiment holds no secret parameter: its trials read them from the Secret '{name}'. "
            f"Submitting makes that. If you apply the manifest yourself: "
            f"kubectl create secret generic {name} {flags}"
        )


def _variable_of(number: int) -> str:
    return f"KALE_TRIAL_SECRET_{number}"
