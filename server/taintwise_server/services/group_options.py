"""Per-group options. A reply replaces all of the autoscaler's defaults, so it must repeat them."""

from msgspec.structs import asdict

from taintwise_protos.autoscaler.externalgrpc_pb2 import NodeGroupAutoscalingOptions as WireOptions
from taintwise_server.config.schema import GroupOptions

_PLAIN_FIELDS = {
    "scale_down_utilization_threshold": "scaleDownUtilizationThreshold",
    "scale_down_gpu_utilization_threshold": "scaleDownGpuUtilizationThreshold",
    "zero_or_max_node_scaling": "zeroOrMaxNodeScaling",
    "allow_non_atomic_scale_up_to_max": "allowNonAtomicScaleUpToMax",
    "ignore_daemon_sets_utilization": "ignoreDaemonSetsUtilization",
}
# Each duration's field since 1.34.2, and its field up to 1.34.
_DURATION_FIELDS = {
    "scale_down_unneeded_time": ("scaleDownUnneededDuration", "scaleDownUnneededTime"),
    "scale_down_unready_time": ("scaleDownUnreadyDuration", "scaleDownUnreadyTime"),
    "max_node_provision_time": ("MaxNodeProvisionDuration", "MaxNodeProvisionTime"),
}


def can_take_options(defaults: WireOptions) -> bool:
    """1.35 and 1.36 have a startup allowance but no field for it, so any reply would set it to zero."""
    sent = {field.name for field, _ in defaults.ListFields()}
    return "maxNodeStartupDuration" in sent or any(old in sent for _, old in _DURATION_FIELDS.values())


def override(defaults: WireOptions, options: GroupOptions) -> WireOptions:
    reply, chosen = WireOptions(), asdict(options)
    reply.CopyFrom(defaults)
    for name, field in _PLAIN_FIELDS.items():
        if chosen[name] is not None:
            setattr(reply, field, chosen[name])
    for name, (new_field, old_field) in _DURATION_FIELDS.items():
        new, old = getattr(reply, new_field), getattr(reply, old_field)
        if chosen[name] is not None:
            new.FromTimedelta(chosen[name].span)
        elif not new.ByteSize():
            new.FromNanoseconds(old.duration)
        old.duration = new.ToNanoseconds()
    if options.max_node_startup_time is not None:
        reply.maxNodeStartupDuration.FromTimedelta(options.max_node_startup_time.span)
    return reply
