"""The checks that a key's type cannot express. Each raises FieldError."""

from collections.abc import Container, Iterable

from taintwise_server.config.backends import AwsConfig, BackendConfig, SimulatedConfig
from taintwise_server.config.schema import Config, GroupConfig, SimulatedMachines
from taintwise_simulator.cluster.settings import OLDEST_AUTOSCALER, RELEASE_FORM
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.names import DNS_LABEL, DNS_SUBDOMAIN, LABEL_VALUE, QUALIFIED_NAME
from taintwise_simulator.objects.node import Node
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.templates.declaration import check_complete, declared_node, declared_slices, within
from taintwise_simulator.templates.gpus import with_gpus
from taintwise_simulator.templates.node_with_slices import NodeWithSlices


def plugin_resources(machine: NodeWithSlices) -> set[str]:
    """The extended resources, which a device plugin reports."""
    return {name for name in (*machine.node.status.capacity, *machine.node.allocatable) if "/" in name}


def check_boot(boot: SimulatedMachines, declared: NodeWithSlices) -> None:
    _check_among("absentDrivers", boot.absent_drivers, declared.drivers, "driver", "resourceSlices")
    resources = plugin_resources(declared)
    _check_among("absentResources", boot.absent_resources, resources, "extended resource", "node.status")
    _check_among("lateLabels", boot.late_labels, declared.node.labels, "label", "node.metadata.labels")
    for needed, duration, key, values in (
        ("labelTime", boot.label_time, "lateLabels", boot.late_labels),
        ("startupTime", boot.startup_time, "bootTaints", boot.boot_taints),
    ):
        if values and not duration.span:
            raise FieldError(needed, NO_VALUE, f"{key} has no effect without it; write one such as 30s")
    taken = {taint.key for taint in declared.node.spec.taints}
    for index, taint in enumerate(boot.boot_taints):
        QUALIFIED_NAME.check(f"bootTaints[{index}].key", taint.key)
        LABEL_VALUE.check(f"bootTaints[{index}].value", taint.value)
        if taint.key in taken:
            raise FieldError(f"bootTaints[{index}].key", taint.key, "the node has it already; remove one")
        taken.add(taint.key)
    for index, driver in enumerate(boot.csi_drivers):
        DNS_SUBDOMAIN.check(f"csiDrivers[{index}].name", driver.name)
        for key, value in driver.topology.items():
            QUALIFIED_NAME.check(f"csiDrivers[{index}].topology", key)
            LABEL_VALUE.check(f"csiDrivers[{index}].topology.{key}", value)


def _check_among(field: str, names: Iterable[str], known: Container[str], what: str, where: str) -> None:
    for name in names:
        if name not in known:
            raise FieldError(field, name, f"no such {what}; name one from {where}")


def validate(config: Config) -> None:
    if not RELEASE_FORM.fullmatch(config.autoscaler_version) or config.autoscaler_release < OLDEST_AUTOSCALER:
        problem = 'not a supported release; write "1.32" or later, such as "1.36"'
        raise FieldError("autoscalerVersion", config.autoscaler_version, problem)
    if config.gpu_label:
        QUALIFIED_NAME.check("gpuLabel", config.gpu_label)
    if config.state_namespace:
        DNS_LABEL.check("stateNamespace", config.state_namespace)
    with within("backend"):
        config.backend.validate()
    if config.brake.pause.span > config.brake.max_pause.span:
        problem = f"it exceeds maxPause {config.brake.max_pause}; lower it, or raise that"
        raise FieldError("brake.pause", config.brake.pause.text, problem)
    with within("taints"):
        _check_taint_settings(config.taints)
    with within("drain"):
        config.drain.validate()
    with within("limits"):
        config.limits.validate()
    for key, duration in (
        ("timeout", config.provisioning.timeout),
        ("bookingTime", config.provisioning.booking_time),
    ):
        if not duration.span:
            raise FieldError(f"provisioning.{key}", duration.text, "it must be above zero, such as 10m")
    _check_scheduler_names(config)
    ids = set()
    for index, group in enumerate(config.node_groups):
        with within(f"nodeGroups[{index}]"):
            if group.id in ids:
                raise FieldError("id", group.id, "an earlier group has it too; give each group its own")
            ids.add(group.id)
            _check_group(group, config.backend)


def declared_machine(group: GroupConfig) -> NodeWithSlices | None:
    """With a real back end the node may be partial, or empty."""
    if group.node is None and group.gpus is None and not group.resource_slices:
        return None
    with within("node"):
        node = Node() if group.node is None else declared_node(group.node)
    try:
        machine = NodeWithSlices(node, declared_slices(group.resource_slices))
    except FieldError as error:
        raise FieldError(f"resourceSlices{error.field}", error.value, error.problem) from None
    if group.gpus is None:
        return machine
    if twice := machine.drivers & with_gpus(NodeWithSlices(node), group.gpus).drivers:
        raise FieldError(
            "gpus", NO_VALUE, f"resourceSlices has devices of {min(twice)} too; remove one of them"
        )
    return with_gpus(machine, group.gpus)


def _check_printable(field: str, texts: tuple[str, ...]) -> None:
    """They go into the autoscaler's flags, one a line."""
    for index, text in enumerate(texts):
        if not text.isprintable():
            problem = "it holds a line break or another invisible character; remove that"
            raise FieldError(f"{field}[{index}]", text, problem)


def _check_scheduler_names(config: Config) -> None:
    _check_printable("allowedSchedulerNames", config.allowed_scheduler_names)
    _check_printable("bypassedSchedulerNames", config.bypassed_scheduler_names)
    for index, name in enumerate(config.bypassed_scheduler_names):
        if "," in name or '"' in name:  # The autoscaler reads that flag as CSV.
            problem = "it holds a comma or a quote; write one name in each entry"
            raise FieldError(f"bypassedSchedulerNames[{index}]", name, problem)
    config.check_scheduler_names()


def _check_taint_settings(taints: TaintClassifier) -> None:
    for field, keys in (("startup", taints.startup), ("status", taints.status)):
        _check_printable(field, keys)
        if "" in keys:
            raise FieldError(f"{field}[{keys.index('')}]", "", "it is empty; write a taint's key")
    for field, prefixes in (
        ("startupPrefixes", taints.startup_prefixes),
        ("statusPrefixes", taints.status_prefixes),
    ):
        _check_printable(field, prefixes)
        if "" in prefixes:
            problem = "an empty prefix would drop every taint; write one such as example.com/"
            raise FieldError(f"{field}[{prefixes.index('')}]", "", problem)


def _check_group(group: GroupConfig, backend: BackendConfig) -> None:
    if group.max_size is not None and (group.min_size or 0) > group.max_size:
        raise FieldError(
            "minSize", group.min_size, f"it exceeds maxSize {group.max_size}; lower it, or raise that"
        )
    if group.gpus:
        with within("gpus"):
            group.gpus.validate(may_be_partial=isinstance(backend, AwsConfig))
    machine = declared_machine(group)
    if isinstance(backend, SimulatedConfig):
        _check_simulated_group(group, machine)


def _check_simulated_group(group: GroupConfig, machine: NodeWithSlices | None) -> None:
    if group.max_size is None:
        raise FieldError("maxSize", NO_VALUE, "it is missing; add the most nodes that the group may have")
    if (initial := group.simulated.initial_size) > group.max_size:
        problem = f"it exceeds maxSize {group.max_size}; lower it, or raise that"
        raise FieldError("simulated.initialSize", initial, problem)
    if group.node is None and (machine or initial):
        raise FieldError("node", NO_VALUE, "it is missing; add a Node manifest for the simulated machines")
    if machine:
        with within("node"):
            check_complete(machine)
    with within("simulated"):
        check_boot(group.simulated, machine or NodeWithSlices(Node()))
