"""The view's delays, on a clock that the test turns."""

from taintwise_server.api.view.watchers import Watchers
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


def test_a_watch_is_awaited_for_a_minute_and_its_renewal_is_no_gap():
    now = 0
    watchers = Watchers(lambda: now)
    now = 59
    assert watchers.is_awaited
    now = 66
    assert not watchers.is_awaited

    watchers.joined()
    now = 400
    watchers.left(timed_out=True)
    assert watchers.is_current
    watchers.joined()
    assert watchers.is_current

    watchers.left(timed_out=False)
    watchers.joined()
    assert watchers.is_awaited
    now = 402
    assert watchers.is_current


def test_a_client_that_was_told_to_list_again_is_awaited_through_its_next_back_off():
    now = 0
    watchers = Watchers(lambda: now)
    now = 55
    watchers.asked()

    now = 114
    assert watchers.is_awaited
    now = 121
    assert not watchers.is_awaited


def test_template_slices_end_with_the_release_that_reads_them_from_the_reply():
    def count(release):
        cluster = cluster_of(groups=[node_group(group())], settings={"autoscalerVersion": release})
        return len(template_slices(cluster.templates["gpu"], cluster.settings))

    assert [count("1.36"), count("1.37")] == [1, 0]
