"""How long the view awaits its clients, on a clock that the test turns."""

from taintwise_server.api.view.feed import Watchers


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
