"""ResourceSlices: the real ones with the taints of rules, and each group's template slices."""

import zlib

import msgspec
from msgspec.structs import replace

from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.meta import ObjectMeta
from taintwise_simulator.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.template import TEMPLATE_LABEL, Template, group_hash
from taintwise_simulator.view.document import Fields, fields_of, seal

# From this release on the autoscaler reads slices from the template reply.
_READS_SLICES_FROM_REPLY = (1, 37)
_DEVICES = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])
_TAINTS = msgspec.json.Decoder(list[msgspec.Raw] | None)


def show_slice(body: bytes, slice_: ResourceSlice, rules: RuleSet) -> bytes:
    """`slice_` is `body`, decoded."""
    fields = fields_of(body)
    driver, pool = slice_.spec.driver, slice_.spec.pool.name
    additions = [
        [t.taint for t in rules.taints_on(driver, pool, device) if t.source] for device in slice_.spec.devices
    ]
    if any(additions):
        spec = fields["spec"] = fields_of(fields["spec"])
        devices: list[Fields] = _DEVICES.decode(spec["devices"])
        for device, added in zip(devices, additions, strict=True):
            if added:
                own = _TAINTS.decode(device["taints"]) if "taints" in device else None
                device["taints"] = [*(own or ()), *added]
        spec["devices"] = devices
    return seal(ResourceSlice, fields)


def template_slices(template: Template, settings: Settings) -> list[ResourceSlice]:
    """They reach only the Node in our template reply, which alone has the label that they select."""
    if settings.autoscaler_release >= _READS_SLICES_FROM_REPLY:
        return []
    marker = group_hash(template.group_id)
    selector = NodeSelector((NodeSelectorTerm((Requirement(TEMPLATE_LABEL, "In", (marker,)),)),))
    slices = []
    for slice_ in template.machine.slices:
        spec = replace(slice_.spec, node_name=None, node_selector=selector)
        version = str(zlib.crc32(to_json(spec)) + 1)
        metadata = ObjectMeta(
            slice_.name, uid=slice_.name, resource_version=version, labels={TEMPLATE_LABEL: marker}
        )
        slices.append(ResourceSlice(metadata, spec=spec))
    return slices


def show_template_slice(slice_: ResourceSlice) -> bytes:
    return seal(ResourceSlice, fields_of(to_json(slice_)))
