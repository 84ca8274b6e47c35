"""Hypothesis strategies that follow the models, and the settings that make every run the same."""

from datetime import UTC, datetime

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from msgspec import inspect

from taintwise_simulator.objects.quantity import parse_quantity

SUFFIXES = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "e3", "E-2"]
quantity_texts = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["", "+", "-"]),
    st.integers(0, 7),
    st.sampled_from(["", ".", ".5", ".001", ".0000000001"]),
    st.sampled_from(SUFFIXES),
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=6,
)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def instances(model):
    return _values(inspect.type_info(model))


def _values(type_):
    match type_:
        case inspect.UnionType():
            return st.one_of([_values(member) for member in type_.types])
        case inspect.StructType():
            required = {field.name: _field(field) for field in type_.fields if field.required}
            optional = {field.name: _field(field) for field in type_.fields if not field.required}
            return st.fixed_dictionaries(required, optional=optional).map(lambda fields: type_.cls(**fields))
        case inspect.VarTupleType():
            return st.lists(_values(type_.item_type), max_size=2).map(tuple)
        case inspect.DictType():
            return st.dictionaries(st.text(max_size=3), _values(type_.value_type), max_size=2)
    return _SCALARS[type(type_)]


def _field(field):
    # Empty text means "the default" to Kubernetes.
    return st.text(min_size=1) if field.default and isinstance(field.default, str) else _values(field.type)


_SCALARS = {
    inspect.NoneType: st.none(),
    inspect.BoolType: st.booleans(),
    inspect.StrType: st.text(max_size=5),
    inspect.IntType: st.integers(-(2**31), 2**31 - 1),
    inspect.DateTimeType: st.integers(-1, 2**33).map(lambda seconds: datetime.fromtimestamp(seconds, UTC)),
    inspect.CustomType: quantity_texts.map(parse_quantity),
}
