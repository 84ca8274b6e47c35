"""When the view shows what, on a clock that the test turns."""

from taintwise_simulator.templates.states import NodeState
from taintwise_simulator.view.nodes import UNALTERED, Showing
from taintwise_simulator.view.slices import template_slices
from tests.support.engine import cluster_of, node_group
from tests.support.manifests import group

STARTING, TYPICAL, ATYPICAL = NodeState


def test_bad_news_is_shown_at_once_and_holds_the_slices_back():
    showing = UNALTERED.follow(ATYPICAL, 100, has_slices=True)

    assert showing.state_at(100) is ATYPICAL
    assert showing.slices_from > 100


def test_good_news_waits_for_the_slices_and_a_relapse_starts_the_wait_anew():
    showing = UNALTERED.follow(ATYPICAL, 100, has_slices=True).follow(TYPICAL, 110, has_slices=True)
    assert [showing.state_at(time) for time in (112, 113)] == [ATYPICAL, TYPICAL]

    showing = showing.follow(ATYPICAL, 111, has_slices=True).follow(TYPICAL, 112, has_slices=True)
    assert [showing.state_at(time) for time in (114, 115)] == [ATYPICAL, TYPICAL]


def test_a_new_node_is_starting_until_its_slices_have_arrived_however_much_it_flaps():
    showing = Showing()
    for time, state in enumerate([TYPICAL, ATYPICAL, TYPICAL]):
        showing = showing.follow(state, time, has_slices=True)

    assert [showing.state_at(time) for time in (2, 3, 5)] == [STARTING, ATYPICAL, TYPICAL]


def test_a_node_without_slices_has_nothing_to_wait_for():
    assert Showing().follow(TYPICAL, 0, has_slices=False).state_at(0) is TYPICAL


def test_template_slices_end_with_the_release_that_reads_them_from_the_reply():
    def count(release):
        cluster = cluster_of(groups=[node_group(group())], settings={"autoscalerVersion": release})
        return len(template_slices(cluster.templates["gpu"], cluster.settings))

    assert [count("1.36"), count("1.37")] == [1, 0]
