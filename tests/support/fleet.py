"""The server's fleet on an embedded cluster and a clock that the test turns."""

from datetime import timedelta

from taintwise_server.backends.backend import BackendGroup
from taintwise_server.config.schema import Config
from taintwise_server.config.validation import declared_machine
from taintwise_server.fleet.fleet import Fleet
from taintwise_server.sources.store import Store
from taintwise_simulator.objects.codec import convert, to_json
from taintwise_simulator.objects.kinds import KIND_NAMED
from tests.support import manifests
from tests.support.engine import NOW, decode


class OneGroup:
    """The group `gpu`, which nodes join by their label."""

    def __init__(self, entry=None, *present, taints=None):
        self.now, self.store = NOW, Store()
        self.put(*present)
        classifier = convert({"taints": taints or {}}, Config).taints
        self.fleet = Fleet(self.store, self, classifier, lambda: self.now)
        self.declare(entry or {"id": "gpu"})

    def group(self, _):
        return BackendGroup("gpu", 0, 10, self.target, declared=self._declared)

    def declare(self, entry, target=0):
        self._declared = declared_machine(convert({"nodeGroups": [entry]}, Config).node_groups[0])
        self.target = target
        self.fleet.backend_changed("gpu")
        self.fleet.node_groups()

    def put(self, *objects):
        for manifest in objects:
            self.store.put(decode(manifest), to_json(manifest))

    def join(self, name, devices=8, **node):
        """A node that turned Ready a second after the one before."""
        self.wait(seconds=1)
        devices = manifests.gpus(devices) if isinstance(devices, int) else devices
        self.put(manifests.node(name, group="gpu", since=self.now.isoformat(), **node))
        if devices:
            self.put(manifests.resource_slice(name, devices))
        self.fleet.node_groups()

    def edit(self, name, **node):
        since = self.store.of(KIND_NAMED["Node"].model)[name].metadata.creation_timestamp.isoformat()
        self.put(manifests.node(name, group="gpu", since=since, **node))
        self.fleet.node_groups()

    def remove(self, kind, key):
        self.store.remove(KIND_NAMED[kind].model, key)

    def wait(self, **span):
        self.now += timedelta(**span)
        self.fleet.notice_time()

    def state(self, name):
        return self.fleet.assessment(name).state

    def reasons(self, name):
        return "; ".join(self.fleet.assessment(name).reasons)

    @property
    def template(self):
        return self.fleet.template("gpu")

    @property
    def device_count(self):
        return len(list(self.template.machine.devices()))

    @property
    def taint_keys(self):
        return sorted(placed.taint.key for placed in self.template.machine.taints())
