"""A stock autoscaler and the annotations that custom drain rules lead to."""

import pytest

from tests.support import manifests
from tests.support.rig import QUIET_LOOPS, simulated_group

pytestmark = pytest.mark.autoscaler

SAFE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
KEEP = {"name": "keep", "selector": {"matchLabels": {"app": "precious"}}, "outcome": "BLOCK_DRAIN"}


def test_it_leaves_a_protected_node_alone_until_the_pod_is_gone(rig):
    rig.serve(simulated_group(initial=2), drain={"protectNodes": True, "rules": [KEEP]})
    protected, other = rig.nodes()
    # Room for both pods, each of which the autoscaler's own rules let go.
    rig.api.create(manifests.node("spare"))
    for app, node in (("precious", protected), ("plain", other)):
        rig.api.create(manifests.pod(app, {"labels": {"app": app}, "annotations": SAFE}, nodeName=node))
        rig.api.patch("Pod", app, {"status": {"phase": "Running"}}, "status")
    autoscaler = rig.autoscale("--scale-down-unneeded-time=8s", scale_down=True)

    rig.wait_for(lambda: other not in rig.nodes(), "the unprotected node to go")
    autoscaler.wait_for_loops(2 * QUIET_LOOPS)
    assert rig.nodes() == [protected]
    assert rig.bound("precious") == [protected]
    [event] = [event for event in rig.api.list("Event") if event["reason"] == "ScaleDownProtected"]
    assert event["involvedObject"]["name"] == protected
    assert "default/precious" in event["message"]

    rig.api.delete("Pod", "precious")
    rig.wait_for(lambda: not rig.nodes(), "the released node to go")


def test_a_refused_deletion_undoes_an_administrators_cordon(rig):
    server = rig.serve(simulated_group(initial=1))
    [name] = rig.nodes()
    rig.api.patch("Node", name, {"spec": {"unschedulable": True}})
    rig.autoscale("--node-delete-delay-after-taint=10s", scale_down=True)

    def spec():
        return rig.api.get("Node", name)["spec"]

    def failures():
        return [event["message"] for event in rig.api.list("Event") if event["reason"] == "ScaleDownFailed"]

    rig.wait_for(lambda: "ToBeDeletedByClusterAutoscaler" in str(spec()), "the deletion to begin")
    server.write_config(
        {"autoscalerVersion": rig.release, "nodeGroups": [simulated_group(initial=1, minSize=1)]}
    )
    assert "outside its bounds" in rig.wait_for(failures, "the deletion to fail")[0]
    rig.wait_for(lambda: not spec().get("unschedulable"), "the cordon to be lifted")
