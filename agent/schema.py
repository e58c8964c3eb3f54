"""A tool's arguments, to the model as an inline schema and back as a validated value."""

import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import msgspec
from msgspec import inspect

from agent.messages import Json, ToolCall
from agent.tool import Arguments, Tool, ToolError, ToolSpec

_SCALARS: dict[type[inspect.Type], str] = {
    inspect.StrType: "string",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.DictType: "object",
}
_shape_of: Callable[[type], inspect.Type] = functools.cache(inspect.type_info)


def spec_of(tool: Tool[Any], *, small: bool = False) -> ToolSpec:
    shape = _shape_of(tool.arguments)
    assert isinstance(shape, inspect.StructType)
    if small:
        return ToolSpec(tool.name, tool.small_description or "", _object(shape, tool.small_arguments))
    return ToolSpec(tool.name, tool.description, _object(shape))


def parse_arguments(tool: Tool[Arguments], call: ToolCall) -> Arguments:
    if call.broken is not None:
        problem = "the arguments are cut off or are not a JSON object. If they were long, send less in each call"
    else:
        given = {name: value for name, value in msgspec.json.decode(call.arguments).items() if value is not None}
        try:
            mended = tool.mend(given)
            if not (unknown := list(_unknown(mended, _shape_of(tool.arguments)))):
                return msgspec.convert(mended, tool.arguments, strict=False)
            problem = f"{tool.name} has no argument {' or '.join(map(repr, dict.fromkeys(unknown)))}"
        except msgspec.ValidationError as error:
            problem = str(error).replace("`$.", "`")
    raise ToolError(f"Not run: {problem}. Call it as {tool.name}({_signature(spec_of(tool).schema)}).")


def _unknown(value: object, shape: inspect.Type) -> Iterator[str]:
    """Names that validation would drop, so that the call would do something other than was asked."""
    match shape, value:
        case inspect.Metadata(), _:
            yield from _unknown(value, shape.type)
        case inspect.UnionType(), _:
            yield from (name for member in shape.types for name in _unknown(value, member))
        case inspect.ListType(), list():
            yield from (name for item in value for name in _unknown(item, shape.item_type))
        case inspect.StructType(), dict():
            fields = {field.encode_name: field.type for field in shape.fields}
            for name, inner in value.items():
                if name in fields:
                    yield from _unknown(inner, fields[name])
                elif inner is not None:
                    yield name


def _object(shape: inspect.StructType, optional: Collection[str] | None = None) -> Json:
    fields = [field for field in shape.fields if field.required or optional is None or field.name in optional]
    schema: Json = {
        "type": "object",
        "properties": {field.encode_name: _schema(field.type, optional) for field in fields},
    }
    required = [field.encode_name for field in fields if field.required]
    return schema | {"required": required} if required else schema


def _schema(shape: inspect.Type, optional: Collection[str] | None) -> Json:
    """Leaner than msgspec's own schema, whose references, titles and nulls would be paid for in every request."""
    match shape:
        case inspect.Metadata():
            return _schema(shape.type, optional) | (shape.extra_json_schema or {})
        case inspect.UnionType():
            given = next(member for member in shape.types if not isinstance(member, inspect.NoneType))
            return _schema(given, optional)
        case inspect.StructType():
            return _object(shape, optional)
        case inspect.ListType():
            return {"type": "array", "items": _schema(shape.item_type, optional)}
        case inspect.LiteralType():
            return {"type": "string", "enum": list(shape.values)}
    return {"type": _SCALARS[type(shape)]}


def _signature(schema: Json) -> str:
    parts = []
    for name, value in schema["properties"].items():
        items = value.get("items", {})
        kind = f"[{{{_signature(items)}}}]" if "properties" in items else "|".join(value.get("enum", [value["type"]]))
        parts.append(f"{name}{'' if name in schema.get('required', ()) else '?'}: {kind}")
    return ", ".join(parts)
