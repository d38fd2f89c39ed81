"""Describes a table of methods as an OpenRPC document."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue

from kale_ext.server.method import Method

SCHEMAS = "#/components/schemas/"


class _Draft7(GenerateJsonSchema):
    """Writes draft 7 of JSON Schema, which OpenRPC uses. Pydantic writes a later one."""

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().tuple_schema(schema)
        if "prefixItems" in described:
            described["items"] = described.pop("prefixItems")
        return described

    def field_is_required(self, field: Any, total: bool) -> bool:
        # A result has all its fields, also those with a default.
        return self.mode == "serialization" or super().field_is_required(field, total)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def describe_methods(methods: Mapping[str, Method]) -> dict[str, Any]:
    """The OpenRPC document. Each method lists its own parameters; results refer to shared schemas."""
    adapters: list[tuple[str, JsonSchemaMode, TypeAdapter[Any]]] = []
    for name, method in methods.items():
        adapters += [(name, "validation", method.params), (name, "serialization", method.result)]
    schemas, shared = TypeAdapter.json_schemas(
        adapters, ref_template=SCHEMAS + "{model}", schema_generator=_Draft7
    )
    components = shared["$defs"]
    described = [
        {
            "name": name,
            "summary": method.summary,
            "paramStructure": "by-name",
            "params": _parameters(components[schemas[name, "validation"]["$ref"].removeprefix(SCHEMAS)]),
            "result": {"name": "result", "schema": schemas[name, "serialization"]},
            "x-action": method.action,
        }
        for name, method in methods.items()
    ]
    inlined = {schemas[name, "validation"]["$ref"] for name in methods}
    return {
        "openrpc": "1.3.2",
        "info": {"title": "kale-ext", "version": version("kale-ext")},
        "methods": described,
        "components": {"schemas": {key: s for key, s in components.items() if SCHEMAS + key not in inlined}},
    }


def _parameters(model: JsonSchemaValue) -> list[dict[str, Any]]:
    required = model.get("required", ())
    parameters = [
        {"name": name, "description": schema["description"], "required": name in required, "schema": schema}
        for name, schema in model["properties"].items()
    ]
    # OpenRPC wants the optional ones last.
    return sorted(parameters, key=lambda parameter: not parameter["required"])
