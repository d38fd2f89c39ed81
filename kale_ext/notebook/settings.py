"""The settings in a notebook's metadata, under `kubeflow_notebook`."""

from copy import copy
from dataclasses import Field, asdict, dataclass, field, fields
from types import UnionType
from typing import Annotated, Any, get_args, get_origin

from kale_ext.model.diagnostic import Diagnostic, Fix

METADATA_KEY = "kubeflow_notebook"


@dataclass
class Settings:
    """A notebook's settings, checked and with their defaults filled in. The names are Kale's.

    This is a dataclass, as importing pydantic would double the time of a short run.
    """

    pipeline_name: str = ""
    pipeline_description: str = ""
    experiment_name: str = ""
    experiment: dict[str, Any] = field(default_factory=dict)
    base_image: str = ""
    enable_caching: bool = True
    steps_defaults: list[str] = field(default_factory=list)
    volumes: list[dict[str, Any]] = field(default_factory=list)
    kfp_host: str = ""
    timeout: int | None = field(default=None, metadata={"gt": 0})
    security_context: dict[str, Any] | None = None
    output_path: str = ""
    pip_index_urls: list[str] = field(default_factory=list)
    install_packages: bool = True
    files: list[str] = field(default_factory=list)
    pipeline_root: str = ""
    katib_run: bool = False
    katib_metadata: dict[str, Any] | None = None
    ordered_random: bool = True
    metrics: list[str] = field(default_factory=list)
    unknown: dict[str, Any] = field(default_factory=dict)
    """The settings that are not named above, as they were stored."""

    def as_dict(self) -> dict[str, Any]:
        """Every setting by name, the unknown ones included."""
        values = asdict(self)
        unknown: dict[str, Any] = values.pop("unknown")
        return values | unknown


_KNOWN = {setting.name: setting for setting in fields(Settings) if setting.name != "unknown"}


def read_settings(
    metadata: dict[str, Any], overrides: dict[str, Any], default_name: str
) -> tuple[Settings, list[Diagnostic]]:
    """Read the settings from a notebook's metadata, with `overrides` in place of the stored values.

    A setting that cannot be used is reported in a diagnostic, and takes its default.
    """
    stored = metadata.get(METADATA_KEY) or {}
    diagnostics = []
    if not isinstance(stored, dict):
        diagnostics.append(_invalid(METADATA_KEY, "it should be a JSON object"))
        stored = {}
    values = _current_names(stored) | _current_names(overrides)
    settings = Settings(unknown={key: value for key, value in values.items() if key not in _KNOWN})
    for key, setting in _KNOWN.items():
        if key not in values:
            continue
        try:
            setattr(settings, key, _checked(setting, values[key]))
        except ValueError as error:
            diagnostics.append(_invalid(key, str(error)))
    settings.pipeline_name = settings.pipeline_name or default_name
    settings.experiment_name = settings.experiment_name or str(settings.experiment.get("name") or "")
    return settings, diagnostics


def _checked(setting: Field[Any], value: Any) -> Any:
    """A value as its setting's type, or else ValueError.

    pydantic is imported only for a value that is not plainly right, to convert it or say what is wrong.
    """
    limit = setting.metadata.get("gt")
    if _is_exactly(setting.type, value) and (limit is None or value > limit):
        return copy(value)
    import pydantic

    bounded: Any = Annotated[setting.type, pydantic.Field(gt=limit)]
    try:
        return pydantic.TypeAdapter(bounded).validate_python(value)
    except pydantic.ValidationError as error:
        raise ValueError(error.errors()[-1]["msg"].lower()) from None


def _is_exactly(kind: Any, value: Any) -> bool:
    """Whether a value is of a type without any conversion."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(_is_exactly(option, value) for option in inner)
    if origin is list and type(value) is list:
        return all(_is_exactly(inner[0], item) for item in value)
    if origin is dict and type(value) is dict:
        return all(_is_exactly(inner[0], key) and _is_exactly(inner[1], item) for key, item in value.items())
    return kind is Any or type(value) is kind


def _current_names(values: dict[str, Any]) -> dict[str, Any]:
    """The values that are not empty, with Kale's old `docker_image` also as `base_image`."""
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
        fix=Fix("Remove the setting", "setting", old=key),
    )
