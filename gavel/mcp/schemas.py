"""A tool's arguments as a JSON Schema plain enough for any client: no references and no nulls."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import NullableSchema

from gavel.mcp.arguments import Arguments

_ON_DISK_ONLY = ("repo", "out", "judge")
_ON_STDIO = {
    "goal": "Or the path of a .yaml or .json goal file.",
    "inputs": "Each is the path of a file or folder in the shared folders, or a file sent inline.",
    "for_each": "A string is the path of a table (book.xlsx#Q3 picks a sheet) or a folder.",
    "id": "A goal that was running when this server last stopped then goes on.",
    "document": "A string may also be the file's path.",
}


class _Plain(GenerateJsonSchema):
    def nullable_schema(self, schema: NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def schema_of(arguments: type[Arguments], *, has_disk: bool) -> dict[str, Any]:
    schema = arguments.model_json_schema(schema_generator=_Plain)
    shapes = schema.pop("$defs", {})
    del schema["description"]

    def plain(node: Any) -> Any:
        if isinstance(node, list):
            return [plain(inner) for inner in node]
        if not isinstance(node, dict):
            return node
        node = shapes.get(node.get("$ref", "").rpartition("/")[2], {}) | node
        if "description" in node:
            node["description"] = " ".join(node["description"].split())
        return {
            k: plain(v) for k, v in node.items() if k not in ("$ref", "title") and v is not None
        }

    described: dict[str, Any] = plain(schema)
    fields = described["properties"]
    if has_disk:
        for name in fields.keys() & _ON_STDIO:
            fields[name]["description"] += f" {_ON_STDIO[name]}"
        return described
    for name in _ON_DISK_ONLY:
        fields.pop(name, None)
    if "document" in fields:
        del fields["offset"]
    if "for_each" in fields:
        fields["for_each"]["anyOf"].remove({"type": "string"})
    if "inputs" in fields:
        fields["inputs"]["items"] = fields["inputs"]["items"]["anyOf"][-1]
    return described
