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


def test_an_intent_whose_conflict_got_no_answer_is_stored_before_the_order_leaves():
    with closing(World("grpc")) as world:
        world.api.watch_lag["ConfigMap"] = 1000
        world.run(world.scale_to(1, [0]))
        world.wait(200)
        world.api.storage_faults.append("unanswered after acting")
        world.cloud.write_faults.append("acts late")

        world.begin(world.scale_to(2, [1]))
        world.wait(4)
        assert not world.run(world.scale_to(2, [0]))
        world.wait(30)
        assert (world.cloud.size, world.cloud.violations) == (2, [])


def test_a_machine_that_launches_while_the_intent_is_stored_stops_a_decrease():
    with closing(World("grpc")) as world:
        world.run(world.scale_to(1, [0]))
        world.wait(45)
        world.cloud.start_pod("m-0")
        world.cloud.set_stock(False)
        world.run(world.scale_to(2, [0]))
        world.wait(200)
        world.api.storage_faults.append("slow")

        world.begin(world.lower(1))
        world.wait(1)
        world.cloud.set_stock(True)
        world.finish_calls()

        assert "is launching" in world.trace[-1]
        assert (world.cloud.size, world.cloud.violations) == (2, [])
