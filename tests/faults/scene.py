"""A server on a real control plane, with an idle node that takes on work while the server cannot see it."""

import grpc

from tests.server.app.observed import ObservedServer
from tests.support import manifests as m
from tests.support.programs import eventually

QUICK = ("--stale-after=2s", "--watch-timeout=2s")
CONFIG = {"nodeGroups": [m.group(devices=1, simulated={"initialSize": 1, "bootTime": "0s"})]}
NODE = "gpu-0"


class Scene(ObservedServer):
    def __init__(self, directory, plane, kubeconfig):
        super().__init__(directory, "--kubeconfig", kubeconfig, *QUICK, config=CONFIG)
        self.plane = plane

    def occupy_node(self):
        self.plane.api.create(m.pod("job", nodeName=NODE))

    def vacate_node(self):
        self.plane.api.delete("Pod")
        self.wait_for_pods(0)

    def wait_for_pods(self, count):
        eventually(
            lambda: self.metric("snapshot_objects", kind="Pod") == count, f"it to know of {count} pods"
        )

    def expect_stale(self, kind, why):
        """It says so everywhere, stays alive, and changes nothing."""
        self.wait_for_state("STALE")
        eventually(lambda: why in self.faults("cluster").get(kind, ""), f"the fault of {kind}")
        assert self.metric("snapshot_age_seconds", kind=kind) >= 2
        assert self.metric("faults", area="cluster") >= 1
        assert (self.probe("/livez"), self.probe("/startupz")) == (200, 200)
        assert self.delete(NODE) == grpc.StatusCode.UNAVAILABLE
        assert self.refusal("NodeGroupIncreaseSize", id="gpu", delta=1)[0] == grpc.StatusCode.UNAVAILABLE
        assert self.target() == 1

    def expect_healed(self):
        """The same process knows of the pod as soon as it acts again, and scales as before."""
        self.wait_for_state("READY")
        assert self._once_fresh(lambda: self.delete(NODE)) == grpc.StatusCode.FAILED_PRECONDITION
        assert self._nodes() == {NODE} and self.target() == 1
        self._once_fresh(self._order)
        [new] = eventually(lambda: self._nodes() - {NODE}, "the new node")
        assert self._once_fresh(lambda: self.delete(new)) == grpc.StatusCode.OK
        eventually(lambda: len(self.instances()) == 1, "the new node to go")
        assert self._nodes() == {NODE}
        assert self.process.log.count("serving 1 node groups") == 1
        assert "Traceback" not in self.process.log

    def _order(self):
        refusal = self.refusal("NodeGroupIncreaseSize", id="gpu", delta=1)
        return refusal[0] if refusal else grpc.StatusCode.OK

    def _once_fresh(self, call):
        """On these timings a busy machine makes the copy stale by itself now and then."""
        return eventually(lambda: (code := call()) != grpc.StatusCode.UNAVAILABLE and code, "a fresh copy")

    def _nodes(self):
        return {node["metadata"]["name"] for node in self.plane.api.list("Node")}
