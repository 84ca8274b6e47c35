import pytest

from taintwise_simulator.cluster.drain_settings import DrainSettings
from taintwise_simulator.objects.codec import convert
from taintwise_simulator.objects.field_errors import FieldError
from tests.simulator.scale_down.pods import custom


def keep(name="keep", **fields):
    return custom(name, "BLOCK_DRAIN", **fields)


def requiring(**requirement):
    return keep(selector={"matchExpressions": [{"key": "app", **requirement}]})


@pytest.mark.parametrize(
    ("rules", "field", "advice"),
    [
        ([keep("")], "rules[0].name", "not a name"),
        ([keep("PDB")], "rules[0].name", "another rule"),
        ([keep(), keep()], "rules[1].name", "another rule"),
        ([custom("r", "UNDEFINED")], "rules[0].outcome", "decides nothing"),
        ([custom("r", "block")], "rules[0].outcome", "BLOCK_DRAIN"),
        ([keep(selector=None)], "rules[0].selector", "selects no pod"),
        ([keep(selector={"app": "web"})], "rules[0].selector.app", "unknown key"),
        ([requiring(operator="Is")], "rules[0].selector.matchExpressions[0].operator", "NotIn"),
        ([requiring(operator="In")], "rules[0].selector.matchExpressions[0].values", "at least one"),
        (
            [requiring(operator="Exists", values=["a"])],
            "rules[0].selector.matchExpressions[0].values",
            "none",
        ),
        ([keep(cel="pod.metadata.")], "rules[0].cel", "compile"),
        ([keep(before="PDB", after="Mirror")], "rules[0].after", "keep one"),
        ([keep(before="Pdb")], "rules[0].before", "LocalStorage, PDB"),
        ([keep(after="keep")], "rules[0].after", "cycle"),
        ([keep("a", after="b"), keep("b", before="a")], "rules[0].after", "cycle"),
    ],
)
def test_a_wrong_rule_is_named(rules, field, advice):
    with pytest.raises(FieldError, match=advice) as caught:
        convert({"rules": rules}, DrainSettings).validate()
    assert caught.value.field == field


def test_a_negative_replica_count_is_refused():
    with pytest.raises(FieldError, match="minReplicaCount"):
        DrainSettings(min_replica_count=-1).validate()


def test_rules_may_name_later_rules_and_keep_their_written_order():
    rules = [keep("a", before="c"), keep("b", after="Mirror"), keep("c", after="Mirror"), keep("d")]
    settings = convert({"rules": rules}, DrainSettings)
    settings.validate()
    assert settings.order()[:6] == ["d", "Mirror", "b", "a", "c", "LongTerminating"]
