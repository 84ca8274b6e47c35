"""The .proto file is clean, and mirrors the engine's reports in full."""

import subprocess

import pytest
from msgspec import inspect

from taintwise_protos.taintwise.v1 import engine_pb2
from taintwise_server.api.questions.catalog import QUESTIONS
from taintwise_server.api.questions.mirror import UnknownValueError, from_message
from taintwise_simulator.cluster.drain_settings import Outcome
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.scale_up.report import PodPlan
from tests.support.programs import ROOT, program

METHODS = engine_pb2.DESCRIPTOR.services_by_name["Engine"].methods_by_name
NEVER_ANSWERED = (Outcome.UNDEFINED,)
SCALARS = {
    inspect.StrType: {"STRING"},
    inspect.BoolType: {"BOOL"},
    inspect.IntType: {"INT32", "INT64"},
    inspect.FloatType: {"DOUBLE"},
}
WELL_KNOWN = {inspect.DictType: "Struct", inspect.DateTimeType: "Timestamp"}


def differences(struct, message, ignored=()):
    ours = {field.name: field.type for field in struct.fields}
    yield from (
        f"{message.name}.{name}" for name in (ours.keys() ^ message.fields_by_name.keys()) - {*ignored}
    )
    for name in ours.keys() & message.fields_by_name.keys():
        yield from field_differences(ours[name], message.fields_by_name[name])


def field_differences(type_, wire):
    is_optional, is_list = isinstance(type_, inspect.UnionType), isinstance(type_, inspect.VarTupleType)
    type_ = type_.types[0] if is_optional else type_.item_type if is_list else type_
    if is_list != wire.is_repeated or (is_optional and not (wire.has_presence or wire.enum_type)):
        yield wire.full_name
    elif isinstance(type_, inspect.StructType):
        yield from differences(type_, wire.message_type)
    elif isinstance(type_, inspect.EnumType):
        unspecified, *names = (value.name for value in wire.enum_type.values)
        prefix = unspecified.removesuffix("UNSPECIFIED")
        yield from {prefix + member.name for member in type_.cls if member not in NEVER_ANSWERED} ^ {*names}
    elif type(type_) in WELL_KNOWN:
        yield from [wire.full_name] * (wire.message_type.name != WELL_KNOWN[type(type_)])
    elif wire.type not in {getattr(wire, f"TYPE_{name}") for name in SCALARS[type(type_)]}:
        yield wire.full_name


def test_buf_lint_passes():
    buf = [program("buf"), "lint", "protos"]
    listed = subprocess.run([buf[0], "ls-files", "protos"], cwd=ROOT, capture_output=True, text=True)
    done = subprocess.run(buf, cwd=ROOT, capture_output=True, text=True)

    assert "taintwise/v1/engine.proto" in listed.stdout
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_each_rpc_has_a_question():
    assert [question.__name__ for question in QUESTIONS] == list(METHODS)


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_messages_have_every_field_and_enum_value(question):
    method = METHODS[question.__name__]

    assert list(differences(inspect.type_info(question), method.input_type, ["what_if"])) == []
    assert list(differences(inspect.type_info(question.answer_type), method.output_type)) == []


def test_a_new_field_would_be_noticed():
    class Grown(Report, frozen=True):
        node: str
        count: int
        zone: str

    assert list(differences(inspect.type_info(Grown), engine_pb2.NodeCount.DESCRIPTOR)) == ["NodeCount.zone"]


def test_a_later_servers_enum_value_is_not_guessed_at():
    with pytest.raises(UnknownValueError, match="Verdict 99"):
        from_message(engine_pb2.PodPlan(verdict=99), PodPlan)
