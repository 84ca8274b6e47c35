"""The metrics of each node group."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import Metric

from taintwise_server.app.metrics.device_collector import Counts
from taintwise_server.app.metrics.family import counter, gauge
from taintwise_server.app.runtime import Runtime


def contents(counts: Counts) -> Iterator[Metric]:
    yield gauge("group_nodes", "Nodes, by state.", counts.nodes, "group", "state")
    yield gauge("group_devices", "Devices, in use or not.", counts.devices, "group", "driver", "state")
    yield gauge("group_device_taints", "Devices that a taint keeps pods off.", counts.taints, "group", "key")
    meaning = "Taints that the template drops, keeps or adds."
    yield gauge("template_taint_decisions", meaning, counts.decisions, "group", "action", "cause")


def scaling(runtime: Runtime, vetoes: Mapping[str, int]) -> Iterator[Metric]:
    groups, brake, faults = dict(runtime.registry.groups), runtime.brake, runtime.group_faults
    for name, meaning in (
        ("target_size", "Machines that the group has or has ordered."),
        ("min_size", "The group's lower bound."),
        ("max_size", "The group's upper bound."),
    ):
        yield gauge(f"group_{name}", meaning, {id_: getattr(g, name) for id_, g in groups.items()}, "group")
    faulty = {id_: id_ in faults for id_ in groups}
    yield gauge("group_fault", "1 while the back end reports a fault of the group.", faulty, "group")
    zeros = dict.fromkeys(groups, 0)
    yield counter("expander_vetoes", "Scale-ups that the expander ruled out.", {**zeros, **vetoes}, "group")
    engaged = {id_: brake.engaged_until(id_) is not None for id_ in groups}
    yield gauge("brake_engaged", "1 while the spending brake refuses orders.", engaged, "group")
    yield counter("brake_engagements", "Pauses of the brake.", {**zeros, **brake.engagements}, "group")
