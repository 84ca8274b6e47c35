from tests.support.programs import eventually

ORDER = "adds a machine"
DELETE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider.NodeGroupDeleteNodes"


def ids(server, group):
    return {machine.id for machine in server.instances(group)}


def test_a_real_order_is_removed_again_and_the_old_machines_stay(server, harness):
    before = ids(server, "gpu")

    result = harness("--scale", "gpu", "--only", ORDER)

    assert result.exit_code == 0, result.output
    assert server.target() == len(before) == 2
    eventually(lambda: ids(server, "gpu") == before, "the new machine to go")


def test_an_order_that_never_boots_is_taken_back(server, harness):
    result = harness("--scale", "slow", "--boot-timeout", "0.1", "--only", ORDER)

    assert result.exit_code == 1
    assert "no new machine was running after 0.1 s" in result.output
    assert server.target("slow") == 0


def test_nothing_is_ordered_in_a_full_or_unknown_group(harness):
    assert "leaves no room within 0 to 0" in harness("--scale", "x-full", "--only", ORDER).output
    assert "there is no such group" in harness("--scale", "typo", "--only", ORDER).output


def test_nothing_is_deleted_when_someone_else_orders_at_the_same_time(server, interposer, harness):
    interposer.edits["NodeGroupIncreaseSize"] = lambda _: server.call(
        "NodeGroupIncreaseSize", id="slow", delta=1
    )

    result = harness("--scale", "slow", "--only", ORDER)
    second = harness("--scale", "slow", "--only", ORDER)
    size = server.target("slow")
    server.call("NodeGroupDecreaseTargetSize", id="slow", delta=-size)

    assert result.exit_code == 1 and "was not taken back" in result.output
    assert "try again when the group is steady" in second.output
    assert size == 2 and DELETE not in interposer.called
