"""DaemonSets. The autoscaler makes no claims for their simulated pods, and then fails the whole template."""

import msgspec

from taintwise_simulator.objects.workloads import DaemonSet
from taintwise_simulator.view.document import fields_of, seal


def show_daemon_set(body: bytes, daemon_set: DaemonSet) -> bytes:
    """`daemon_set` is `body`, decoded. The devices that its pods hold are tainted on templates instead."""
    fields = fields_of(body)
    if daemon_set.spec.template.spec.resource_claims:
        fields["spec"] = msgspec.json.decode(fields["spec"])
        pod = fields["spec"]["template"]["spec"]
        del pod["resourceClaims"]
        for container in (*(pod.get("containers") or ()), *(pod.get("initContainers") or ())):
            (container.get("resources") or {}).pop("claims", None)
    return seal(DaemonSet, fields)
