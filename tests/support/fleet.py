"""The server's fleet on an embedded cluster and a clock that the test turns."""

from datetime import timedelta

from taintwise_server.backends.backend import BackendGroup
from taintwise_server.cache.store import Store
from taintwise_server.config.schema import Config
from taintwise_server.config.validation import declared_machine
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_simulator.objects.codec import convert, to_json
from taintwise_simulator.objects.kinds import KIND_NAMED
from taintwise_simulator.scale_up.plan import plan
from tests.support import manifests
from tests.support.engine import NOW, decode


def member(name, *, labels=None, allocatable=None, **node):
    """A Node of the group, with the label that `manifests.group` declares. A value of None leaves one out."""
    labels = {key: value for key, value in {"pool": "gpu", **(labels or {})}.items() if value is not None}
    manifest = manifests.node(name, group="gpu", labels=labels, **node)
    manifest["metadata"]["uid"] = f"uid-{name}"
    manifest["status"]["allocatable"] |= allocatable or {}
    return manifest


def asking(name, requests, metadata=None, **spec):
    """A pod with these requests."""
    containers = [{"name": "main", "image": "example.com/app", "resources": {"requests": requests}}]
    return manifests.pod(name, metadata, containers=containers, **spec)


class OneGroup:
    """The group `gpu`, which nodes join by their label."""

    def __init__(self, entry=None, *present, taints=None, memory=None, target=0, **settings):
        """`memory` is what an earlier run has stored, and `settings` are top-level configuration keys."""
        self.now, self.store = NOW, Store()
        self.put(*present)
        self.config = convert({"taints": taints or {}, **settings}, Config)
        self.registry = NodeGroupRegistry(self.store, self, self.config, lambda: self.now)
        if memory:
            self.registry.remembered["gpu"] = memory
        self.declare(entry or {"id": "gpu"}, target)

    def group(self, _):
        return BackendGroup("gpu", 0, 10, self.target, declared=self._declared, options=self._options)

    def declare(self, entry, target=0):
        [config] = convert({"nodeGroups": [entry]}, Config).node_groups
        self._declared, self._options = declared_machine(config), config.options
        self.resize(target)

    def resize(self, target):
        self.target = target
        self.registry.backend_changed("gpu")
        self.registry.node_groups()

    def put(self, *objects):
        for manifest in objects:
            self.store.put(decode(manifest), to_json(manifest))

    def join(self, name, devices=8, **node):
        """A node that turned Ready a second after the one before."""
        self.wait(seconds=1)
        devices = manifests.gpus(devices) if isinstance(devices, int) else devices
        self.put(member(name, since=self.now.isoformat(), **node))
        if devices:
            self.put(manifests.resource_slice(name, devices))
        self.registry.node_groups()

    def edit(self, name, **node):
        since = self.store.of(KIND_NAMED["Node"].model)[name].metadata.creation_timestamp.isoformat()
        self.put(member(name, since=since, **node))
        self.registry.node_groups()

    def occupy(self, name, requests=None):
        """Runs a workload pod on the node: with these requests, or else with a claim."""
        pod = f"work-{name}"
        self.put(
            asking(pod, requests, nodeName=name)
            if requests
            else manifests.pod(pod, claim="one-gpu", nodeName=name)
        )
        self.registry.node_groups()

    def remove(self, kind, key):
        self.store.remove(KIND_NAMED[kind].model, key)

    def wait(self, **span):
        self.now += timedelta(**span)
        self.registry.notice_time()

    def cluster(self):
        return self.registry.cluster()

    def to_buy(self):
        """How many nodes a plan adds."""
        return sum(scale_up.nodes for scale_up in plan(self.cluster()).scale_ups)

    def state(self, name):
        return self.registry.assessment(name).state

    def reasons(self, name):
        return "; ".join(self.registry.assessment(name).reasons)

    @property
    def template(self):
        return self.registry.template("gpu")

    @property
    def labels(self):
        return self.template.machine.node.labels

    def room(self, resource):
        return str(self.template.machine.node.allocatable.get(resource, 0))

    @property
    def upcoming(self):
        return self.registry.node_groups()["gpu"].upcoming

    @property
    def memory(self):
        return self.registry.tracked("gpu").memory

    @property
    def device_count(self):
        return len(list(self.template.machine.devices()))

    @property
    def taint_keys(self):
        return sorted(placed.taint.key for placed in self.template.machine.taints())
