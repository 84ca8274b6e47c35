"""The claims and claim templates that PodGroups and ComputeDomains bring about."""

from taintwise_simulator.objects.claims import DeviceClaim, DeviceRequest, ExactRequest, ResourceClaimTemplate
from taintwise_simulator.objects.gangs import ComputeDomain, PodGroup
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod, PodResourceClaim
from taintwise_simulator.objects.snapshot import Snapshot

_CHANNEL = DeviceClaim(
    (DeviceRequest("channel", ExactRequest(device_class_name="compute-domain-default-channel.nvidia.com")),)
)


def template_devices(snapshot: Snapshot, key: str) -> DeviceClaim | None:
    """What the ResourceClaimTemplate asks for, or will once a ComputeDomain's controller has made it."""
    if template := snapshot.of(ResourceClaimTemplate).get(key):
        return template.spec.spec.devices
    domains = snapshot.of(ComputeDomain).values()
    promised = (object_key(d.namespace, d.spec.channel.resource_claim_template.name) for d in domains)
    return _CHANNEL if key in promised else None


def sharing_group(pod: Pod, entry: PodResourceClaim, snapshot: Snapshot) -> PodGroup | None:
    """The pod's PodGroup, if that has the very same entry: its pods then share one claim."""
    group = snapshot.of(PodGroup).get(pod.pod_group_key) if pod.spec.scheduling_group else None
    return group if group and entry in group.spec.resource_claims else None
