"""What the code and the chart declare, as one fact per line.

It names no internal module, so that it also runs on an earlier release: `python declared.py CHECKOUT`.
"""

import importlib
import inspect
import json
import pkgutil
import sys
from importlib.metadata import entry_points
from pathlib import Path

import click
import yaml
from click.testing import CliRunner
from google.protobuf.descriptor_pb2 import FieldDescriptorProto
from msgspec import inspect as types

import taintwise
import taintwise_server

_PROTOS = ("taintwise.v1.engine", "autoscaler.externalgrpc", "autoscaler.expander")
_CONTEXT_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__")
_JSON_TYPES = {
    types.StrType: "string",
    types.BoolType: "boolean",
    types.IntType: "integer",
    types.FloatType: "number",
    types.DateTimeType: "time",
    types.DictType: "object",
    types.NoneType: "null",
    types.AnyType: "anything",
}


def python_names():
    for name in taintwise.__all__:
        owner, value = f"python taintwise.{name}", getattr(taintwise, name)
        yield owner
        if inspect.ismodule(value):
            yield f"{owner} is {value.__name__}"
            continue
        yield from (f"{owner} extends {base.__name__}" for base in value.__mro__[1:] if base is not object)
        yield from _signature(owner, value)
        for method, function in inspect.getmembers(value, inspect.isfunction):
            if not method.startswith("_"):
                yield from _signature(f"{owner}.{method}", function)
            elif method in _CONTEXT_METHODS:
                yield f"{owner}.{method}"
    yield from (f"python taintwise.TaintwiseError().{name}" for name in vars(taintwise.TaintwiseError("")))
    for module in ("engine_pb2", "engine_pb2_grpc"):
        names = vars(importlib.import_module(f"taintwise_protos.taintwise.v1.{module}"))
        yield from (f"python {module}.{n}" for n in names if n[0].isupper() or n.startswith("add_"))


def _signature(owner, function):
    yield owner
    signature = inspect.signature(function)
    if inspect.isfunction(function):
        result = getattr(signature.return_annotation, "__name__", signature.return_annotation)
        yield f"{owner} {'awaits' if inspect.iscoroutinefunction(function) else 'returns'} {result}"
    for position, parameter in enumerate(p for p in signature.parameters.values() if p.name != "self"):
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{owner} takes {parameter.name}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{owner} takes {parameter.name} at {position}"
        if parameter.default is parameter.empty:
            yield f"{owner} requires {parameter.name}"
        else:
            yield f"{owner} takes {parameter.name} with the default {parameter.default!r}"


def _main():
    return entry_points(group="console_scripts")["taintwise"].load()


def commands():
    yield from _command("command taintwise", _main())
    yield from _command("command harness", importlib.import_module("taintwise.harness.__main__").main)


def _command(owner, command, parent=None):
    context = click.Context(command, parent, **command.context_settings)
    yield owner
    parameters = command.get_params(context)
    arguments = [parameter for parameter in parameters if isinstance(parameter, click.Argument)]
    for parameter in parameters:
        info, is_argument = parameter.to_info_dict(), parameter in arguments
        is_many = parameter.multiple or parameter.nargs == -1
        kind = "switch" if info.get("is_flag") else info["type"]["name"]
        for name in [f"argument {arguments.index(parameter)}"] if is_argument else _spellings(parameter):
            yield f"{owner} takes {name}: {kind}"
            yield from (f"{owner} takes {name} {choice}" for choice in info["type"].get("choices", ()))
            yield from [f"{owner} takes {name} repeatedly"] * is_many
            yield from [f"{owner} requires {name}"] * parameter.required
            yield from [f"{owner} takes {name} from ${parameter.envvar}"] * bool(parameter.envvar)
            if info["default"]:
                yield f"{owner} takes {name} with the default {info['default']}"
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _command(f"{owner} {name}", command.get_command(context, name), context)


def _spellings(option):
    return [*option.opts, *option.secondary_opts]


def configuration():
    schema = json.loads(CliRunner().invoke(_main(), ["schema"]).stdout)
    yield from _schema("config ", schema, schema)


def chart(checkout):
    schema = json.loads((checkout / "deploy/chart/values.schema.json").read_text())
    yield from _schema("chart ", schema, schema)
    yield from _keys("chart ", yaml.safe_load((checkout / "deploy/chart/values.yaml").read_text()))


def _keys(path, values):
    for key, value in values.items() if isinstance(values, dict) else ():
        yield f"{path}.{key} has a default"
        yield from _keys(f"{path}.{key}", value)


def _alternatives(schema, root):
    if "$ref" in schema:
        _, section, name = schema["$ref"].split("/")
        return _alternatives(root[section][name], root)
    choices = schema.get("anyOf") or schema.get("oneOf")
    own = [schema] if "type" in schema or not choices else []
    return own + [each for choice in choices or () for each in _alternatives(choice, root)]


def _schema(path, schema, root):
    owner, alternatives = path.rstrip(), _alternatives(schema, root)
    yield owner
    for each in alternatives:
        kinds = each.get("type", [])
        values = [
            json.dumps(value) for value in ([each["const"]] if "const" in each else each.get("enum", ()))
        ]
        yield from (
            f"{owner} accepts {it}" for it in values or ([kinds] if isinstance(kinds, str) else kinds)
        )
        for key, value in each.get("properties", {}).items():
            yield from _schema(f"{path}.{key}", value, root)
        for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(each.get(keyword), dict):
                yield from _schema(path + step, each[keyword], root)
    if required := [set(each.get("required", ())) for each in alternatives if each.get("type") == "object"]:
        yield from (f"{owner} requires {key}" for key in set.intersection(*required))


def _file(proto):
    return importlib.import_module(f"taintwise_protos.{proto}_pb2").DESCRIPTOR


def rpcs():
    seen = set()
    for service in (service for proto in _PROTOS for service in _file(proto).services_by_name.values()):
        for method in service.methods:
            given, returned = method.input_type, method.output_type
            streams = " streaming" * (method.client_streaming or method.server_streaming)
            yield f"rpc {method.full_name}({given.full_name}) returns {returned.full_name}{streams}"
            yield from (*_message(given, seen), *_message(returned, seen))


def _message(message, seen):
    if message.full_name in seen or message.full_name.startswith("google."):
        return
    seen.add(message.full_name)
    for field in message.fields:
        named = field.message_type or field.enum_type
        kind = named.full_name if named else FieldDescriptorProto.Type.Name(field.type)[5:].lower()
        label = "repeated " if field.is_repeated else "optional " if field.has_presence else ""
        yield f"field {field.full_name} = {field.number}: {label}{kind}"
        if field.message_type:
            yield from _message(field.message_type, seen)
        for value in field.enum_type.values if field.enum_type else ():
            yield f"enum {field.enum_type.full_name} {value.name} = {value.number}"


def reports():
    """Each command prints the answer to the question that has its RPC's name."""
    found = pkgutil.walk_packages(taintwise_server.__path__, "taintwise_server.")
    classes = [
        value
        for module in found
        for value in vars(importlib.import_module(module.name)).values()
        if inspect.isclass(value)
    ]
    printed = {each.__name__: each.answer_type for each in classes if hasattr(each, "answer_type")}
    for name in _file(_PROTOS[0]).services_by_name["Engine"].methods_by_name.keys() & printed.keys():
        yield from _json(f"json {name} ", types.type_info(printed[name]))
    for health in {each for each in classes if each.__name__ == "HealthReport"}:
        yield from _json("health ", types.type_info(health))


def _json(path, type_):
    if isinstance(type_, types.StructType):
        for field in type_.fields:
            yield from _json(f"{path}.{field.encode_name}", field.type)
    elif isinstance(type_, types.UnionType):
        yield from (fact for each in type_.types for fact in _json(path, each))
    elif isinstance(type_, types.CollectionType):
        yield from _json(f"{path}[]", type_.item_type)
    elif isinstance(type_, types.EnumType):
        yield from (f'{path} can be "{member.value}"' for member in type_.cls)
    else:
        yield f"{path} can be {_JSON_TYPES[type(type_)]}"


def declared(checkout):
    return {*python_names(), *commands(), *configuration(), *chart(checkout), *rpcs(), *reports()}


if __name__ == "__main__":
    checkout = Path(sys.argv[1]).resolve()
    assert all(Path(each.__file__).is_relative_to(checkout) for each in (taintwise, taintwise_server))
    print(*declared(checkout), sep="\n")
