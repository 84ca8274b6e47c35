"""Some providers call their cloud for every Refresh, so polls must be rare, and rarer after errors."""

from contextlib import closing

from tests.server.groups.model.world import World


def test_a_provider_is_polled_every_ten_seconds_and_less_while_it_fails():
    with closing(World("grpc")) as world:
        calls, call = [], world.cloud._call

        def counted(replica, method, request):
            calls.extend([method] * (replica == 0 and method == "Refresh"))
            return call(replica, method, request)

        def polls_in(seconds):
            calls.clear()
            world.wait(seconds)
            return len(calls)

        world.cloud._call = counted
        assert polls_in(605) == 60
        world.cloud.trouble("is down", 600)
        assert 3 <= polls_in(600) <= 15
        world.wait(200)
        assert polls_in(100) == 10
