"""A stock autoscaler scales another provider's group through taintwise."""

import pytest

from tests.support import manifests
from tests.support.infrastructure import Loop
from tests.support.upstream import Upstream

pytestmark = pytest.mark.autoscaler


def test_a_node_only_provider_grows_from_zero_for_a_claim_and_loses_exactly_the_idle_machine(rig):
    upstream = rig.enter_context(Upstream(rig.api))
    rig.enter_context(Loop(upstream.reconcile))
    rig.api.create(manifests.claim_template("all-gpus", count=8))
    entry = {"id": "gpu", "resourceSlices": manifests.group()["resourceSlices"]}
    rig.serve(entry, backend=upstream.config(pollInterval="1s"))
    rig.autoscale(scale_down=True)

    for name in ("idle-later", "busy"):
        rig.deploy(1, name, claim="all-gpus")
        rig.wait_until_bound(1, name)
    assert rig.outcome("busy") == (2, 1)
    busy = rig.bound("busy")

    rig.api.patch("Deployment", "idle-later", {"spec": {"replicas": 0}})
    rig.wait_for(lambda: len(upstream.machines()) < 2, "a machine to go")
    rig.autoscaler.wait_for_loops(8)
    assert upstream.machines() == rig.bound("busy") == busy
    assert [request.delta for request in upstream.requests["NodeGroupIncreaseSize"]] == [1, 1]
    assert not upstream.requests["NodeGroupForNode"]


@pytest.mark.parametrize("expander", [True, False])
def test_the_autoscaler_turns_from_a_group_whose_orders_we_refuse(rig, expander):
    """The expander passes over the group, so that no order has to be refused."""
    upstream = rig.enter_context(Upstream(rig.api, groups=("cheap", "dear")))
    upstream.fail("NodeGroupNodes", "cheap")
    rig.enter_context(Loop(upstream.reconcile))
    slices = manifests.group()["resourceSlices"]
    snug = {"status": {"capacity": {"cpu": "1", "memory": "1Gi"}}}
    cheap = {"id": "cheap", "hourlyPrice": 1, "node": snug, "resourceSlices": slices}
    rig.serve(cheap, {"id": "dear", "resourceSlices": slices}, backend=upstream.config(pollInterval="1s"))
    rig.autoscale(expander=expander)

    rig.deploy(1)
    rig.wait_until_bound(1)
    assert ("group cheap cannot be changed" in rig.server.process.log) != expander
    assert (upstream.machines("cheap"), len(upstream.machines("dear"))) == ([], 1)
