from contextlib import closing

from tests.server.groups.model.world import World


def test_nothing_is_deleted_from_the_moment_that_the_watch_of_pods_breaks():
    with closing(World("grpc")) as world:
        world.run(world.scale_to(2, [0]))
        world.wait(45)
        busy, idle = world.cloud.nodes
        world.api.break_watch("Pod", 5)
        world.wait(0.1)
        world.cloud.start_pod(busy)

        assert not world.run(world.delete([world.ref(busy)]))
        assert "the watch of Pods has broken" in world.trace[-1]
        assert world.run(world.scale_to(3, [0]))
        world.wait(20)
        assert world.run(world.delete([world.ref(idle)]))
        assert not world.cloud.violations
