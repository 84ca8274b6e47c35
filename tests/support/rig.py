"""A real control plane and scheduler, taintwise, and a stock autoscaler."""

import re
from contextlib import ExitStack

from tests.support import manifests
from tests.support.autoscaler import HURRY, KEEP_NODES, Autoscaler, autoscaler_release
from tests.support.control_plane import ControlPlane
from tests.support.infrastructure import csi_node
from tests.support.programs import eventually, free_port
from tests.support.server import Server

# Enough for a purchase that is going to happen: pods must be 2 s old, and a node takes 5 s to be shown.
QUIET_LOOPS = 8


def simulated_group(id_="gpu", *, initial=0, boot="2s", timing=None, **entry):
    return manifests.group(
        id_, simulated={"initialSize": initial, "bootTime": boot, **(timing or {})}, **entry
    )


class Rig(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.release = autoscaler_release()

    def __enter__(self):
        self.plane = self.enter_context(ControlPlane(self.directory))
        self.api = self.plane.api
        self.plane.start_scheduler()
        self.plane.start_controllers()
        self.api.create(manifests.device_class(), manifests.claim_template())
        # The autoscaler wants a ready node before it does anything. No test pod can use this one.
        self.api.create(
            csi_node("control"), manifests.node("control", taints=[manifests.taint("control-plane")])
        )
        return self

    def serve(self, *groups, view=True, flags=(), **config):
        self.handover = self.directory / "handover"
        flags = [
            *("--kubeconfig", self.plane.kubeconfig, "--autoscaler-dir", self.handover),
            *("--expander-listen", f"127.0.0.1:{free_port()}"),
            *(("--view-listen", f"127.0.0.1:{free_port()}") if view else ("--no-view",)),
            *flags,
        ]
        config = {"autoscalerVersion": self.release, "nodeGroups": list(groups), **config}
        self.server = self.enter_context(Server(self.directory, *flags, config=config))
        return self.server

    def autoscale(self, *flags, scale_down=False, leader_elect=False, expander=True):
        """Returns once it is deciding. Later flags win over the written ones."""
        written = (self.handover / "flags").read_text().splitlines()
        if not expander:
            written = [flag for flag in written if "expander" not in flag]
        if not any(flag.startswith("--kubeconfig") for flag in written):
            written.append(f"--kubeconfig={self.plane.kubeconfig}")
        keep = () if scale_down else (KEEP_NODES,)
        return self._start(*written, *HURRY, *keep, f"--leader-elect={str(leader_elect).lower()}", *flags)

    def autoscale_without_taintwise(self, provider_address, *flags):
        """On its own defaults, but for DRA and device taints, which older releases have off."""
        cloud_config = self.directory / "cloud-config.yaml"
        cloud_config.write_text(f"address: {provider_address}\n")
        return self._start(
            *("--cloud-provider=externalgrpc", f"--cloud-config={cloud_config}", "--expander=least-waste"),
            *["--enable-dynamic-resource-allocation"] * (self.release < "1.35"),
            *["--feature-gates=DRADeviceTaints=true"] * (self.release < "1.36"),
            *(f"--kubeconfig={self.plane.kubeconfig}", *HURRY, KEEP_NODES, "--leader-elect=false", *flags),
        )

    def _start(self, *flags):
        self.autoscaler = Autoscaler(self.directory, flags).start()
        self.callback(self.autoscaler.stop)
        self.autoscaler.wait_for_loops(1)
        return self.autoscaler

    def deploy(self, replicas, name="work", claim="one-gpu", **spec):
        """Returns once the scheduler has bound or refused each pod."""
        self.api.create(manifests.workload("Deployment", name, replicas, claim=claim, **spec))
        self.wait_for(
            lambda: sum(map(_was_judged, self.pods(name))) >= replicas, f"the pods of {name} to be judged"
        )

    def pods(self, name="work"):
        return [pod for pod in self.api.list("Pod") if pod["metadata"].get("labels", {}).get("app") == name]

    def bound(self, name="work"):
        """The node of each pod that the scheduler has bound."""
        return sorted(pod["spec"]["nodeName"] for pod in self.pods(name) if pod["spec"].get("nodeName"))

    def nodes(self, group="gpu"):
        nodes = sorted(self.api.list("Node"), key=lambda node: node["metadata"]["creationTimestamp"])
        return [
            n["metadata"]["name"]
            for n in nodes
            if n["metadata"]["labels"].get("taintwise.dev/node-group") == group
        ]

    def orders(self, group="gpu"):
        """The size of each order. The log has them all, also across restarts and later removals."""
        return [
            int(n) for n in re.findall(rf"group {re.escape(group)}: ordered (\d+)", self.server.process.log)
        ]

    def ordered(self, group="gpu"):
        return sum(self.orders(group))

    def outcome(self, name="work", group="gpu"):
        """(nodes ever ordered, pods bound), once both have stood still over several loops."""

        def settled():
            before = self.ordered(group), len(self.bound(name))
            self.autoscaler.wait_for_loops(QUIET_LOOPS)
            return before == (self.ordered(group), len(self.bound(name))) and before

        return eventually(settled, "the cluster to settle", timeout=240)

    def wait_for(self, check, what, timeout=120):
        return eventually(check, what, timeout, interval=0.25)

    def wait_until_bound(self, count, name="work"):
        self.wait_for(lambda: len(self.bound(name)) >= count, f"{count} pods of {name} to be bound")

    def set_devices(self, node, devices):
        """As the driver would."""
        [slice_] = [s for s in self.api.list("ResourceSlice") if s["spec"]["nodeName"] == node]
        pool = {"generation": slice_["spec"]["pool"]["generation"] + 1}
        self.api.patch(
            "ResourceSlice", slice_["metadata"]["name"], {"spec": {"devices": devices, "pool": pool}}
        )


def _was_judged(pod):
    return any(condition["type"] == "PodScheduled" for condition in pod["status"].get("conditions", ()))
