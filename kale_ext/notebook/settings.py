"""The settings in a notebook's metadata."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from kale_ext.model.diagnostic import Diagnostic

METADATA_KEY = "kubeflow_notebook"


class Settings(BaseModel):
    model_config = ConfigDict(extra="allow")

    pipeline_name: str = ""
    pipeline_description: str = ""
    experiment_name: str = ""
    experiment: dict[str, Any] = Field(default_factory=dict)
    base_image: str = ""
    enable_caching: bool = True
    steps_defaults: list[str] = Field(default_factory=list)
    volumes: list[dict[str, Any]] = Field(default_factory=list)
    kfp_host: str = ""
    timeout: int | None = Field(default=None, gt=0)
    security_context: dict[str, Any] | None = None
    output_path: str = ""
    katib_run: bool = False
    katib_metadata: dict[str, Any] | None = None
    ordered_random: bool = True
    metrics: list[str] = Field(default_factory=list)


def read_settings(
    metadata: dict[str, Any], overrides: dict[str, Any], default_name: str
) -> tuple[Settings, list[Diagnostic]]:
    """A setting that cannot be used is reported, and takes its default."""
    stored = metadata.get(METADATA_KEY) or {}
    diagnostics = []
    if not isinstance(stored, dict):
        diagnostics.append(_invalid(METADATA_KEY, "it should be a JSON object"))
        stored = {}
    values = _current_names(stored) | _current_names(overrides)
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        faults = {str(fault["loc"][0]): fault["msg"].lower() for fault in error.errors()}
        diagnostics += [_invalid(key, why) for key, why in faults.items()]
        settings = Settings.model_validate({key: value for key, value in values.items() if key not in faults})
    settings.pipeline_name = settings.pipeline_name or default_name
    settings.experiment_name = settings.experiment_name or str(settings.experiment.get("name") or "")
    return settings, diagnostics


def _current_names(values: dict[str, Any]) -> dict[str, Any]:
    # Kale's sidebar stores an empty field as null or as "".
    current = {key: value for key, value in values.items() if value not in (None, "")}
    if "docker_image" in current:
        current.setdefault("base_image", current["docker_image"])
    return current


def _invalid(key: str, why: str) -> Diagnostic:
    return Diagnostic(
        "invalid-setting",
        "error",
        f"The setting '{key}' cannot be used: {why}.",
        f"Correct or remove it under '{METADATA_KEY}' in the notebook's metadata.",
    )
