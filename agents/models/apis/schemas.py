"""JSON schemas cut to what each API accepts. A rule that must go is put into the description."""

from collections.abc import Callable, Collection

from gavel.agents.models.apis.shapes import Json
from gavel.agents.models.parsing import compact, object_of, objects_of

_UNIONS = ("anyOf", "oneOf", "allOf")
_NOT_PLAIN = {*_UNIONS, "enum", "not", "$ref"}
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_NESTED = (*_UNIONS, "items", "prefixItems", "additionalProperties")
_NOTES = {"$schema", "$id", "$comment", "title", "discriminator"}
_COMMON = {"type", "description", "enum", "properties", "required", "items", "anyOf", "$defs"}
_AT_ANTHROPIC = {*_COMMON, "allOf", "const", "additionalProperties"}
_AT_GEMINI = {*_COMMON, "additionalProperties", "prefixItems"}
_AT_GEMINI |= {"minItems", "maxItems", "minimum", "maximum"}


class _TooLooseError(Exception):
    pass


def parameters_of(schema: Json) -> Json:
    """A tool's parameters as one plain object, which is all that providers take at the top."""
    if schema.keys().isdisjoint(_NOT_PLAIN):
        return {**schema, "type": "object", "properties": object_of(schema.get("properties"))}
    schema = {**_target(schema, schema), **schema}
    schema.pop("$ref", None)
    properties = dict(object_of(schema.get("properties")))
    for choice in (choice for union in _UNIONS for choice in objects_of(schema.get(union))):
        properties = object_of((_target(choice, schema) or choice).get("properties")) | properties
    plain = _only(schema, schema.keys() - _NOT_PLAIN)
    return {**plain, "type": "object", "properties": properties}


def for_openai(schema: Json) -> Json:
    return _mapped(schema, _with_items)


def for_gemini(schema: Json) -> Json:
    def cut(node: Json) -> Json:
        if "const" in node:
            node["enum"] = [node.pop("const")]
        values = node.get("enum")
        is_listed = isinstance(values, list) and {*map(type, values)} <= {str, int, float}
        return _cut(_with_items(node), _AT_GEMINI if is_listed else _AT_GEMINI - {"enum"})

    return _mapped(schema, cut)


def for_anthropic(schema: Json) -> Json | None:
    """As a format for the answer. None if that would forbid an answer that the schema allows."""

    def close(node: Json) -> Json:
        kinds = node.get("type")
        kinds = kinds if isinstance(kinds, list) else [kinds]
        if kinds == [None] and not node.keys() & {*_UNIONS, "$ref", "enum", "const"}:
            raise _TooLooseError
        if "array" in kinds and not isinstance(node.get("items"), dict):
            raise _TooLooseError
        if "object" in kinds:
            if node.get("additionalProperties", not node.get("properties")) is not False:
                raise _TooLooseError
            node["additionalProperties"] = False
        return _cut(node, _AT_ANTHROPIC)

    try:
        return None if _is_recursive(schema, schema, ()) else _mapped(schema, close)
    except _TooLooseError:
        return None


def strict_for_openai(schema: Json) -> Json | None:
    """With every field required. None if one that may be left out has no default."""

    def require(node: Json) -> Json:
        if "allOf" in node or node.keys().isdisjoint(("type", "anyOf", "oneOf", "$ref")):
            raise _TooLooseError
        for name, field in object_of(node.get("properties")).items():
            if name not in node.get("required", ()) and "default" not in object_of(field):
                raise _TooLooseError
        return node | ({"required": list(node["properties"])} if "properties" in node else {})

    try:
        return for_anthropic(_mapped(schema, require)) if schema.get("type") == "object" else None
    except _TooLooseError:
        return None


def _mapped(schema: Json, change: Callable[[Json], Json]) -> Json:
    def inner(value: object) -> object:
        if isinstance(value, list):
            return list(map(inner, value))
        return _mapped(value, change) if isinstance(value, dict) else value

    node = dict(schema)
    for name, value in schema.items():
        if name in _NAMED_SCHEMAS:
            node[name] = {key: inner(part) for key, part in object_of(value).items()}
        elif name in _NESTED:
            node[name] = inner(value)
    return change(node)


def _with_items(node: Json) -> Json:
    return {**node, "items": {}} if node.get("type") == "array" and "items" not in node else node


def _cut(node: Json, allowed: Collection[str]) -> Json:
    names = {"oneOf": "anyOf", "definitions": "$defs"}
    node = {names.get(name, name): value for name, value in node.items() if name not in _NOTES}
    if not isinstance(reference := node.get("$ref"), str):
        return _only(node, allowed)
    alone = {"$ref": reference.replace("#/definitions/", "#/$defs/")}
    return {**alone, "$defs": node["$defs"]} if "$defs" in node else alone


def _only(node: Json, allowed: Collection[str]) -> Json:
    rest = {name: value for name, value in node.items() if name not in allowed}
    node = {name: value for name, value in node.items() if name in allowed}
    if rest:
        node["description"] = f"{node.get('description', '')} {compact(rest)}".lstrip()
    return node


def _target(node: Json, root: Json) -> Json:
    """What the node's reference points to, or nothing."""
    reference = node.get("$ref")
    if not isinstance(reference, str):
        return {}
    for name in reference.split("/")[1:]:
        root = object_of(root.get(name))
    return root


def _is_recursive(schema: Json, root: Json, inside: tuple[str, ...]) -> bool:
    found: dict[str, Json] = {}

    def note(node: Json) -> Json:
        if target := _target(node, root):
            found[node["$ref"]] = target
        return node

    _mapped(schema, note)
    return any(
        name in inside or _is_recursive(target, root, (*inside, name))
        for name, target in found.items()
    )
