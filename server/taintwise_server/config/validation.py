"""The checks that a key's type cannot express. Each raises FieldError."""

from taintwise_server.config.backend_checks import check_backend
from taintwise_server.config.schema import Config, GroupConfig
from taintwise_server.config.simulated_checks import check_boot
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.names import DNS_LABEL, QUALIFIED_NAME
from taintwise_simulator.objects.node import Node
from taintwise_simulator.settings import RELEASE_FORM
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.templates.declaration import check_complete, declared_node, declared_slices, within
from taintwise_simulator.templates.machine import NodeWithSlices

_OLDEST_AUTOSCALER = (1, 32)


def validate(config: Config) -> None:
    if (
        not RELEASE_FORM.fullmatch(config.autoscaler_version)
        or config.autoscaler_release < _OLDEST_AUTOSCALER
    ):
        problem = 'not a supported release; write "1.32" or later, such as "1.36"'
        raise FieldError("autoscalerVersion", config.autoscaler_version, problem)
    if config.gpu_label:
        QUALIFIED_NAME.check("gpuLabel", config.gpu_label)
    if config.state_namespace:
        DNS_LABEL.check("stateNamespace", config.state_namespace)
    with within("backend"):
        check_backend(config.backend)
    if config.brake.pause.span > config.brake.max_pause.span:
        problem = f"it exceeds maxPause {config.brake.max_pause}; lower it, or raise that"
        raise FieldError("brake.pause", config.brake.pause.text, problem)
    with within("taints"):
        _check_taint_settings(config.taints)
    with within("drain"):
        config.drain.validate()
    with within("limits"):
        config.limits.validate()
    _check_scheduler_names(config)
    ids = set()
    for index, group in enumerate(config.node_groups):
        with within(f"nodeGroups[{index}]"):
            if group.id in ids:
                raise FieldError("id", group.id, "an earlier group has it too; give each group its own")
            ids.add(group.id)
            _check_group(group, simulated=config.backend.kind == "simulated")


def declared_machine(group: GroupConfig) -> NodeWithSlices | None:
    """With a real back end the node may be partial, or empty."""
    if group.node is None and not group.resource_slices:
        return None
    with within("node"):
        node = Node() if group.node is None else declared_node(group.node)
    try:
        return NodeWithSlices(node, declared_slices(group.resource_slices))
    except FieldError as error:
        raise FieldError(f"resourceSlices{error.field}", error.value, error.problem) from None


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


def _check_group(group: GroupConfig, *, simulated: bool) -> None:
    if group.max_size is not None and (group.min_size or 0) > group.max_size:
        raise FieldError(
            "minSize", group.min_size, f"it exceeds maxSize {group.max_size}; lower it, or raise that"
        )
    machine = declared_machine(group)
    if simulated:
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
