"""Which devices the previewed rules reach, on real nodes and on new ones."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import Device, DeviceId, ResourceSlice, gather_pools
from taintwise_simulator.reports.preview.report import NewNode, TaintedDevice
from taintwise_simulator.taints.rules import RuleSet


class Published(NamedTuple):
    device: Device
    node: str  # empty for a device that belongs to no single node


def published_devices(cluster: Cluster) -> dict[DeviceId, Published]:
    return {
        DeviceId(pool.driver, pool.name, device.name): Published(
            device, slice_.spec.node_name or device.node_name or ""
        )
        for pool in gather_pools(cluster.snapshot.of(ResourceSlice).values())
        for slice_ in pool.slices
        for device in slice_.spec.devices
    }


def tainted_devices(rules: RuleSet, devices: Mapping[DeviceId, Published]) -> Iterator[TaintedDevice]:
    for id_, (device, node) in devices.items():
        for taint in rules.taints_on(id_.driver, id_.pool, device):
            if taint.source:
                yield TaintedDevice(taint.source, *id_, node)


def new_nodes(cluster: Cluster, rules: RuleSet, previewed: Collection[DeviceTaintRule]) -> Iterator[NewNode]:
    for group_id, template in cluster.templates.items():
        devices = list(template.machine.devices())
        reached = Counter(t.source for driver, d in devices for t in rules.taints_on(driver, None, d))
        if devices:
            yield from (NewNode(rule.name, group_id, len(devices), reached[rule.name]) for rule in previewed)
