"""Runs the situations of booting.py with taintwise, with an ordinary provider, and with one behind taintwise.

docs/concepts.md has the figures. `-rP` prints them.
"""

import json
import time

import pytest

from tests.autoscaler.booting import ALLOWANCE_SECONDS, BACKOFF_SECONDS, GPU, GPU_LABEL, WHOLE_GPU, situations
from tests.support.manifests import claim_template, pod_spec, workload
from tests.support.ordinary_provider import OrdinaryProvider
from tests.support.programs import taintwise
from tests.support.rig import QUIET_LOOPS

pytestmark = pytest.mark.autoscaler

RELOADED = "reloaded the configuration"
ALLOWANCE = f"{ALLOWANCE_SECONDS}s"
SETTINGS = {"orderAhead": True, "maxNodeStartupTime": ALLOWANCE, "maxNodeProvisionTime": ALLOWANCE}
PATIENCE_SECONDS = 3 * ALLOWANCE_SECONDS
# Where the ordinary provider is right.
ORDINARY_IS_RIGHT = {
    "late-gpus",
    "more-pods",
    "mended",
    "second-driver",
    "paused",
    "unknown-csi",
}
# It depends on which node the autoscaler copies, on whether two of its timeouts fall in one loop, and on
# whether other groups keep it too busy to order again.
BY_CHANCE = {"mig", "never-joins", "late-gpus-unlabelled", "more-pods-unlabelled"}


class Cluster:
    """`provider` makes the machines. Without one, taintwise does."""

    def __init__(self, rig, *, with_provider):
        self.rig, self.api, self.situations = rig, rig.api, situations()
        self.provider = self.server = None
        if with_provider:
            self.provider = rig.enter_context(OrdinaryProvider(rig.plane.kubeconfig, self.groups))
        self.ordered = (self.provider or rig).ordered
        self.api.create(claim_template("eight-whole", count=8, selectors=[WHOLE_GPU]))
        # While every pending pod that wants a plugin's GPU is under 30 s old, the autoscaler waits for more.
        [container] = pod_spec()["containers"]
        container["resources"]["limits"] = {GPU: "1"}
        self.api.create(
            workload("Deployment", "hopeless", 1, containers=[container], nodeSelector={"a": "b"})
        )

    @property
    def groups(self):
        return [group for situation in self.situations for group in situation.groups]

    def reconfigure(self):
        """Returns the check that new machines follow the changed groups."""
        if self.provider:
            self.provider.reconfigure(self.groups)
            return lambda: True
        before, config = (
            self.server.process.log.count(RELOADED),
            json.loads(self.server.config_path.read_text()),
        )
        self.server.write_config(config | {"nodeGroups": self.groups})
        return lambda: self.server.process.log.count(RELOADED) > before

    def is_shown_ready(self, name):
        kubeconfig = self.rig.handover / "kubeconfig" if self.server else None
        shown = json.loads(self.rig.plane.kubectl("get", "--raw", "/api/v1/nodes", kubeconfig=kubeconfig))
        [node] = [node for node in shown["items"] if node["metadata"]["name"] == name]
        return any((c["type"], c["status"]) == ("Ready", "True") for c in node["status"]["conditions"])

    def run(self, start_autoscaler):
        """Each situation's outcome, once nothing has changed for several loops."""
        scripts = {}
        for situation in self.situations:
            situation.cluster = self
            next(script := situation.script(situation))
            scripts[script] = lambda: True
        # One situation's unready nodes must not halt the others.
        flags = ["--ok-total-unready-count=1000", "--scale-down-unready-time=3s"]
        flags.append(f"--max-node-provision-time={ALLOWANCE}")
        flags.append(f"--initial-node-group-backoff-duration={BACKOFF_SECONDS}s")
        flags += [f"--max-node-startup-time={ALLOWANCE}"] * (self.rig.release >= "1.35")
        start_autoscaler(*flags)
        self._play(scripts)
        outcomes = self._outcomes()
        while True:
            self.rig.autoscaler.wait_for_loops(QUIET_LOOPS)
            before, outcomes = outcomes, self._outcomes()
            if before == outcomes:
                print(
                    *(f"{self.rig.release} {name}: {outcome}" for name, outcome in outcomes.items()), sep="\n"
                )
                return outcomes

    def _play(self, waits):
        """One that is still waiting in the end is judged as it stands."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while waits and time.monotonic() < deadline:
            self._list()
            for script, is_due in list(waits.items()):
                if is_due():
                    waits[script] = next(script, None)
            waits = {script: is_due for script, is_due in waits.items() if is_due}
            time.sleep(0.5)

    def _list(self):
        self.nodes, self.pods = self.api.list("Node"), self.api.list("Pod")

    def _outcomes(self):
        self._list()
        return {situation.name: situation.outcome() for situation in self.situations}


@pytest.mark.parametrize("backend", ["simulated", "grpc"])
def test_taintwise_is_right_in_every_situation(rig, backend):
    cluster = Cluster(rig, with_provider=backend == "grpc")
    if cluster.provider:
        added = [
            {key: g[key] for key in ("id", "resourceSlices", "hourlyPrice") if key in g}
            for g in cluster.groups
        ]
        cluster.server = rig.serve(*added, backend=cluster.provider.config(pollInterval="2s"), **SETTINGS)
    else:
        cluster.server = rig.serve(*cluster.groups, gpuLabel=GPU_LABEL, **SETTINGS)

    outcomes = cluster.run(rig.autoscale)

    assert outcomes == {situation.name: situation.right for situation in cluster.situations}
    plan = json.loads(taintwise("plan", "--server", rig.server.address, "-o", "json").stdout)
    _, pod = plan["pods"]
    assert pod["pod"].startswith("default/unknown-csi") and "example.com/hall" in json.dumps(pod["reasons"])


def test_the_ordinary_provider_alone(rig):
    cluster = Cluster(rig, with_provider=True)

    outcomes = cluster.run(lambda *flags: rig.autoscale_without_taintwise(cluster.provider.address, *flags))

    right = {each.name for each in cluster.situations if outcomes[each.name] == each.right}
    assert right - BY_CHANCE == ORDINARY_IS_RIGHT
