"""The configuration's JSON Schema, for editors. The loader also checks what a schema cannot express.

msgspec's own generator cannot write a default of a custom type, such as a duration, and would
require `backend.kind`.
"""

from typing import Any

from msgspec import NODEFAULT, inspect

from taintwise_server.config.schema import Config
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.duration import Duration

Schema = dict[str, Any]
_DURATION = {
    "type": "string",
    "pattern": "^\\+?(0|(([0-9]+(\\.[0-9]*)?|\\.[0-9]+)(ns|us|\u00b5s|\u03bcs|ms|s|m|h))+)$",
    "description": "A duration, such as 30s, 10m or 1h30m.",
}


def config_schema() -> Schema:
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "taintwise configuration"}
    return heading | _describe(inspect.type_info(Config))


def _describe(type_: inspect.Type) -> Schema:
    match type_:
        case inspect.StructType():
            return _struct(type_)
        case inspect.VarTupleType() | inspect.ListType():
            return {"type": "array", "items": _describe(type_.item_type)}
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _describe(type_.value_type)}
        case inspect.UnionType(types=[inspect.StructType(tag=str()), *_]):
            return _tagged_union([each for each in type_.types if isinstance(each, inspect.StructType)])
        case inspect.UnionType():
            choices = [_describe(t) for t in type_.types if not isinstance(t, inspect.NoneType)]
            return choices[0] if len(choices) == 1 else {"anyOf": choices}
        case inspect.LiteralType():
            return {"enum": list(type_.values)}
        case inspect.EnumType():
            return {"enum": [member.value for member in type_.cls]}
    return {key: value for key, value in _scalar(type_).items() if value is not None}


def _scalar(type_: inspect.Type) -> Schema:
    match type_:
        case inspect.IntType() | inspect.FloatType():
            name = "integer" if isinstance(type_, inspect.IntType) else "number"
            return {"type": name, "minimum": type_.ge, "maximum": type_.le}
        case inspect.StrType():
            return {"type": "string", "minLength": type_.min_length}
        case inspect.BoolType():
            return {"type": "boolean"}
        case inspect.CustomType() if type_.cls is Duration:
            return _DURATION
        case inspect.AnyType():
            return {}
    raise NotImplementedError(type_)


def _struct(type_: inspect.StructType) -> Schema:
    properties = {field.encode_name: _field(field) for field in type_.fields}
    schema = {
        "type": "object",
        "properties": properties,
        "additionalProperties": not type_.forbid_unknown_fields,
    }
    required = [field.encode_name for field in type_.fields if field.required]
    return schema | ({"required": required} if required else {})


def _tagged_union(structs: list[inspect.StructType]) -> Schema:
    """The loader takes the first kind by default, and any kind's keys at their defaults."""
    tags = [str(each.tag) for each in structs]
    properties = {str(structs[0].tag_field): {"enum": sorted(tags), "default": tags[0]}}
    properties |= {field.encode_name: _field(field) for each in structs for field in each.fields}
    return _struct(structs[0]) | {"properties": properties}


def _field(field: inspect.Field) -> Schema:
    schema = _describe(field.type)
    if field.default not in (NODEFAULT, None, (), "") and "properties" not in schema:
        schema["default"] = to_plain(field.default)
    return schema
