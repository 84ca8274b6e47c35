"""The protobuf messages that we exchange with the CEL library, which ships no Python classes for them."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field is name:number:type, and `*` marks a repeated one. The numbers are those of cel.expr.ParsedExpr.
_FIELDS = {
    "Scalar": "kind:1:string text:2:string",
    "Parsed": "expr:2:Expr",
    "Expr": "id:2:int64 constant:3:Constant name:4:Name select:5:Select call:6:Call list:7:List "
    "struct:8:Struct loop:9:Loop",
    "Constant": "null_type:1:int32 bool:2:bool int:3:int64 uint:4:uint64 double:5:double string:6:string "
    "bytes:7:bytes",
    "Name": "text:1:string",
    "Select": "operand:1:Expr field:2:string is_test:3:bool",
    "Call": "receiver:1:Expr function:2:string arguments:3:*Expr",
    "List": "items:1:*Expr optional_indexes:2:*int32",
    "Struct": "message:1:string entries:2:*Entry",
    "Entry": "field:2:string key:3:Expr value:4:Expr is_optional:5:bool",
    "Loop": "variable:1:string over:2:Expr accumulator:3:string initial:4:Expr condition:5:Expr step:6:Expr "
    "result:7:Expr second_variable:8:string",
}
SCALAR = "taintwise.Scalar"
POOL = descriptor_pool.DescriptorPool()


def _file() -> descriptor_pb2.FileDescriptorProto:
    file = descriptor_pb2.FileDescriptorProto(name="cel.proto", package="taintwise")
    for message_name, fields in _FIELDS.items():
        message = file.message_type.add(name=message_name)
        for name, number, type_ in (field.split(":") for field in fields.split()):
            field = message.field.add(name=name, number=int(number))
            field.label = field.LABEL_REPEATED if type_.startswith("*") else field.LABEL_OPTIONAL
            if (type_ := type_.lstrip("*")) in _FIELDS:
                field.type, field.type_name = field.TYPE_MESSAGE, f".taintwise.{type_}"
            else:
                field.type = field.Type.Value(f"TYPE_{type_.upper()}")
    return file


POOL.Add(_file())
Scalar: Any = message_factory.GetMessageClass(POOL.FindMessageTypeByName(SCALAR))
Parsed: Any = message_factory.GetMessageClass(POOL.FindMessageTypeByName("taintwise.Parsed"))


def kind_of(expr: Any) -> tuple[str, Any]:
    """The name and value of the one field that an Expr or a Constant has, beside an id."""
    field, value = expr.ListFields()[-1]
    return field.name, value


def dotted_name(expr: Any) -> str | None:
    """Of an expression such as `a` or `a.b.c`."""
    kind, body = kind_of(expr)
    if kind == "select" and not body.is_test and (start := dotted_name(body.operand)):
        return f"{start}.{body.field}"
    return str(body.text) if kind == "name" else None


def operands_of(call: Any) -> list[Any]:
    return [call.receiver, *call.arguments] if call.HasField("receiver") else list(call.arguments)
