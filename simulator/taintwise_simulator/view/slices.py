"""ResourceSlices: the real ones with the taints of rules, and each group's template slices."""

import zlib
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.meta import ObjectMeta
from taintwise_simulator.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.taints.rules import RuleSet, TaintsByDevice
from taintwise_simulator.templates.template import TEMPLATE_LABEL, Template, group_hash
from taintwise_simulator.view.document import Fields, fields_of, seal

# From this release on the autoscaler reads slices from the template reply.
_READS_SLICES_FROM_REPLY = (1, 37)
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_TAINTS = msgspec.json.Decoder(list[msgspec.Raw] | None)


class ShownSlice(NamedTuple):
    """Rendered each time that it is read, so that the view keeps no second copy of a slice."""

    body: bytes
    added: TaintsByDevice

    def __bytes__(self) -> bytes:
        fields = fields_of(self.body)
        if any(self.added):
            spec = fields["spec"] = fields_of(fields["spec"])
            spec["devices"] = list(map(_with_taints, _ITEMS.decode(spec["devices"]), self.added))
        return seal(ResourceSlice, fields)


def show_slice(body: bytes, slice_: ResourceSlice, rules: RuleSet) -> ShownSlice:
    """`slice_` is `body`, decoded."""
    return ShownSlice(body, rules.added_to(slice_))


def _with_taints(device: msgspec.Raw, added: tuple[Taint, ...]) -> msgspec.Raw | Fields:
    if not added:
        return device
    text = bytes(device)
    if b'"taints"' not in text:
        return msgspec.Raw(text[:-1] + _closing_with(added))  # a device has a name, so a comma is due
    fields = fields_of(device)
    own = _TAINTS.decode(fields["taints"]) if "taints" in fields else None
    return fields | {"taints": [*(own or ()), *added]}


@lru_cache(maxsize=1024)
def _closing_with(taints: tuple[Taint, ...]) -> bytes:
    return b',"taints":%b}' % to_json(taints)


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
