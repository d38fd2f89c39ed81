"""Writes src/protocol.ts, the TypeScript types of the RPC methods, from their OpenRPC document."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kale_ext.server.method_table import METHODS
from kale_ext.server.openrpc import SCHEMAS, describe_methods

TARGET = Path(__file__).parent / "src" / "protocol.ts"
SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}

Schema = dict[str, Any]


def protocol() -> str:
    """The text of protocol.ts."""
    return "\n".join(_lines(describe_methods(METHODS))) + "\n"


def _lines(document: Schema) -> Iterator[str]:
    yield "// Generated from the server's pydantic models by `make protocol`. Do not edit."
    for name, schema in document["components"]["schemas"].items():
        yield f"\nexport interface {name} {{"
        for field, described in schema["properties"].items():
            yield from _field("  ", field, described, required=field in schema["required"])
        yield "}"
    yield "\nexport interface Methods {"
    for method in document["methods"]:
        yield f"  /** {method['summary']} */"
        yield f"  {json.dumps(method['name'])}: {{"
        if method["params"]:
            yield "    params: {"
            for parameter in method["params"]:
                yield from _field(
                    "      ", parameter["name"], parameter["schema"], required=parameter["required"]
                )
            yield "    };"
        else:
            yield "    params: Record<string, never>;"
        yield f"    result: {_type(method['result']['schema'])};"
        yield "  };"
    yield "}"


def _field(indent: str, name: str, schema: Schema, *, required: bool) -> Iterator[str]:
    if "description" in schema:
        yield f"{indent}/** {schema['description']} */"
    yield f"{indent}{name}{'' if required else '?'}: {_type(schema)};"


def _type(schema: object) -> str:
    match schema:
        case {"$ref": str(reference)}:
            return reference.removeprefix(SCHEMAS)
        case {"const": value}:
            return json.dumps(value)
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": choices}:
            return " | ".join(dict.fromkeys(map(_type, choices)))
        case {"type": "array", "items": list(positions)}:
            return f"[{', '.join(map(_type, positions))}]"
        case {"type": "array", "items": item}:
            return f"Array<{_type(item)}>"
        case {"type": "object", **rest}:
            return f"Record<string, {_type(rest.get('additionalProperties', True))}>"
        case {"type": str(scalar)}:
            return SCALARS[scalar]
        case _:
            return "unknown"


if __name__ == "__main__":
    TARGET.write_text(protocol())
