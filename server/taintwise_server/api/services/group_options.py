"""Per-group options. A reply replaces all of the autoscaler's defaults, so it must repeat them."""

import logging

from msgspec.structs import asdict

from taintwise_protos.autoscaler.externalgrpc_pb2 import NodeGroupAutoscalingOptions as WireOptions
from taintwise_protos.autoscaler.externalgrpc_pb2 import NodeGroupAutoscalingOptionsRequest as Request
from taintwise_protos.autoscaler.externalgrpc_pb2 import NodeGroupAutoscalingOptionsResponse as Reply
from taintwise_server.backends.backend import BackendGroup, PassedOn, UpstreamProvider
from taintwise_server.common.errors import Grounds, Refused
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
_log = logging.getLogger(__name__)


def can_take_options(defaults: WireOptions) -> bool:
    """1.35 and 1.36 have a maximum startup time but no field for it, so any reply would set it to zero."""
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


def answered_by_upstream(asked: WireOptions, answer: WireOptions) -> WireOptions:
    """`asked` has both forms of each duration. A provider knows one, and may echo the other unchanged."""
    options = WireOptions()
    options.CopyFrom(answer)
    for new_field, old_field in _DURATION_FIELDS.values():
        new, old = getattr(options, new_field), getattr(options, old_field)
        if options.HasField(old_field) and new == getattr(asked, new_field):  # type: ignore[arg-type]
            new.FromNanoseconds(old.duration)
    if asked.HasField("maxNodeStartupDuration") and not options.HasField("maxNodeStartupDuration"):
        # It predates 1.37, so its silence on these two is no choice.
        options.maxNodeStartupDuration.CopyFrom(asked.maxNodeStartupDuration)
        options.allowNonAtomicScaleUpToMax |= asked.allowNonAtomicScaleUpToMax
    return override(options, GroupOptions())


class OptionReplies:
    def __init__(self, upstream: UpstreamProvider | None) -> None:
        self._upstream = upstream
        self._ignored: set[str] = set()

    async def reply(self, group: BackendGroup, request: Request) -> Reply:
        defaults = override(request.defaults, GroupOptions())
        reply = await self._ask_upstream(request, defaults)
        if reply is None and group.options == GroupOptions():
            raise Refused(Grounds.UNIMPLEMENTED, f"group {group.id} overrides no option")
        options = override(defaults if reply is None else reply.nodeGroupAutoscalingOptions, group.options)
        if not can_take_options(request.defaults):
            message = (
                f"the options of group {group.id} are ignored: in 1.35 and 1.36 any per-group option "
                "leaves new nodes no time to start. Use the autoscaler's flags instead"
            )
            if group.id not in self._ignored and (reply is None or options != defaults):
                self._ignored.add(group.id)
                _log.warning("%s", message)
            raise Refused(Grounds.UNIMPLEMENTED, message)
        reply = reply or Reply()
        reply.nodeGroupAutoscalingOptions.CopyFrom(options)
        return reply

    async def _ask_upstream(self, asked: Request, defaults: WireOptions) -> Reply | None:
        """None: the defaults hold. An error here could end the autoscaler's loop for every group."""
        if self._upstream is None:
            return None
        request, reply = Request(), Reply()
        request.CopyFrom(asked)
        request.defaults.CopyFrom(defaults)
        try:
            reply.CopyFrom(await self._upstream.options(request))
        except PassedOn:
            return None
        if not reply.HasField("nodeGroupAutoscalingOptions"):
            return None
        options = reply.nodeGroupAutoscalingOptions
        options.CopyFrom(answered_by_upstream(defaults, options))
        return reply
