import itertools
import urllib.parse

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taintwise_simulator.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement
from tests.simulator.objects.strategies import instances, seeded
from tests.support.manifests import manifest

VALUES = ["", "x", "5", "007", "10"]
LABEL_SETS = [
    {key: value for key, value in zip("ab", pair, strict=True) if value is not None}
    for pair in itertools.product([None, *VALUES], repeat=2)
]
SPELLING = {
    "In": "{} in ({})",
    "NotIn": "{} notin ({})",
    "Exists": "{}",
    "DoesNotExist": "!{}",
    "Gt": "{}>{}",
    "Lt": "{}<{}",
}

keys, values = st.sampled_from("ab"), st.sampled_from(VALUES)
requirements = st.one_of(
    st.builds(
        Requirement, keys, st.sampled_from(["In", "NotIn"]), st.tuples(values) | st.tuples(values, values)
    ),
    st.builds(Requirement, keys, st.sampled_from(["Exists", "DoesNotExist"]), st.just(())),
    st.builds(Requirement, keys, st.sampled_from(["Gt", "Lt"]), st.tuples(st.sampled_from(["5", "7", "09"]))),
)
conjunctions = st.lists(requirements, max_size=3).map(tuple)


@pytest.fixture(scope="module")
def selected_by_api_server(control_plane):
    control_plane.api.create(
        *(manifest("Node", f"n{i}", {"labels": labels}) for i, labels in enumerate(LABEL_SETS))
    )

    def selected(expressions, labels=()):
        parts = [SPELLING[each.operator].format(each.key, ",".join(each.values)) for each in expressions]
        query = urllib.parse.quote(",".join([*parts, *(f"{key}={value}" for key, value in labels)]))
        nodes = control_plane.api.request("GET", f"/api/v1/nodes?labelSelector={query}")["items"]
        return {node["metadata"]["name"] for node in nodes}

    return selected


@seeded(150)
@given(labels=st.dictionaries(keys, values, max_size=1), expressions=conjunctions)
def test_a_label_selector_selects_as_the_api_server_does(selected_by_api_server, labels, expressions):
    selector = LabelSelector(labels, expressions)

    ours = {f"n{i}" for i, candidate in enumerate(LABEL_SETS) if selector.matches(candidate)}

    assert ours == selected_by_api_server(expressions, labels.items())


@seeded(80)
@given(terms=st.lists(conjunctions, max_size=3))
def test_a_node_selector_is_the_union_of_its_terms_that_are_not_empty(selected_by_api_server, terms):
    selector = NodeSelector(tuple(NodeSelectorTerm(term) for term in terms))

    ours = {f"n{i}" for i, candidate in enumerate(LABEL_SETS) if selector.matches(f"n{i}", candidate)}

    assert ours == set().union(*(selected_by_api_server(term) for term in terms if term))


def test_match_fields_reads_the_name_and_not_a_label():
    term = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", ("n",)),))

    assert term.matches("n", {})
    assert not term.matches("other", {"metadata.name": "n"})


@seeded(200)
@given(instances(Requirement), st.sampled_from(["Gt", "Lt", "Near"]), st.text())
def test_a_malformed_comparison_selects_nothing(requirement, operator, label):
    malformed = Requirement(requirement.key, operator, (*requirement.values, "many"))

    assert not malformed.matches({requirement.key: label})
