"""Checks that groups know their devices, and that nodes match their machines and finish starting."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.objects.node import GROUP_LABEL, Node
from taintwise_simulator.reports.doctor.classes import check_classes
from taintwise_simulator.reports.doctor.report import Check, Facts, Finding, KnownMachine, Severity
from taintwise_simulator.reports.groups import group_by_node
from taintwise_simulator.reports.wording import some
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.states import NodeState

_finding = partial(Finding, Check.NODE_GROUPS)
_ACCELERATOR = re.compile(r"(?<![a-z])(gpu|tpu|accelerator|neuron|gaudi)", re.IGNORECASE)
_DECLARE = "in its entry under nodeGroups; `taintwise init` drafts them from a live node"


def check_groups(cluster: Cluster, facts: Facts) -> Iterator[Finding]:
    for subject, message, grave in facts.group_faults:
        fix = "fix what the message names, in the back end or in the configuration"
        yield _finding(Severity.ERROR if grave else Severity.WARNING, subject, message, fix)
    yield from facts.set_up_findings
    if not facts.has_config:
        message = "without taintwise's configuration, only the groups that nodes' labels name are known"
        yield _finding(Severity.UNCHECKED, "nodeGroups", message, "add --config FILE, or use --server")
    elif not (
        cluster.groups or facts.group_faults or any(f.subject == "backend" for f in facts.set_up_findings)
    ):
        fix = "declare nodeGroups, or check the back end's discovery; `taintwise init` drafts them"
        yield _finding(Severity.WARNING, "nodeGroups", "there is no node group to scale", fix)
    for group in cluster.groups.values():
        yield from _check_group(group, cluster)
    yield from check_classes(cluster, facts)


def _check_group(group: NodeGroup, cluster: Cluster) -> Iterator[Finding]:
    template = cluster.templates.get(group.id)
    if template is None:
        message = f"nothing is declared or learned about the nodes of {group.id}, so it cannot scale up"
        yield _finding(Severity.ERROR, group.id, message, f"declare `node` and `resourceSlices` {_DECLARE}")
        return
    slices = (slice_ for name in group.nodes for slice_ in cluster.snapshot.slices_by_node.get(name, ()))
    if missing := sorted({slice_.spec.driver for slice_ in slices} - template.machine.drivers):
        sign = f"its nodes have devices of {', '.join(missing)}"
    elif template.machine.slices or not (sign := _sign_of_devices(group.id, template.machine.node)):
        return
    message = f"the template of {group.id} lacks a description of devices, though {sign}"
    fix = f"for claims to scale it up, declare `resourceSlices` {_DECLARE}"
    yield _finding(Severity.WARNING, group.id, message, fix)


def _sign_of_devices(group_id: str, node: Node) -> str:
    """A node whose devices come from a device plugin needs no slices."""
    if any(_ACCELERATOR.search(name) and amount.milli for name, amount in node.allocatable.items()):
        return ""
    signs = {
        **{key: f"it has the label {key}" for key, value in node.labels.items() if value != "false"},
        **{taint.key: f"it has the taint {taint.key}" for taint in node.spec.taints},
        group_id: "its id suggests some",
    }
    return next((sign for word, sign in signs.items() if _ACCELERATOR.search(word)), "")


_id_finding = partial(Finding, Check.PROVIDER_IDS)
_SET_ID = "have the cloud controller or the kubelet's --provider-id set the id that the back end reports"
# A kubelet reports its first condition this soon after it registers.
_FIRST_REPORT = timedelta(minutes=1)


def check_provider_ids(cluster: Cluster, facts: Facts) -> Iterator[Finding]:
    members, by_id = group_by_node(cluster), defaultdict(list)
    for name, node in sorted(cluster.snapshot.of(Node).items()):
        by_id[node.spec.provider_id].append(name)
    if nameless := [name for name in by_id.pop("", ()) if name in members]:
        message = (
            f"without a providerID the autoscaler cannot match a node with its machine: {some(nameless)}"
        )
        yield _id_finding(Severity.ERROR, nameless[0], message, _SET_ID)
    for id_, names in by_id.items():
        if len(names) > 1:
            message = f"nodes {some(names)} share one providerID, so the wrong one could be removed"
            yield _id_finding(Severity.ERROR, id_, message, "delete the Nodes whose machine is gone")
    if facts.machines is None:
        fix = "run it with --kubeconfig and --config, or with --server"
        yield _id_finding(Severity.UNCHECKED, "machines", "the back end's machines were not read", fix)
    else:
        yield from _mismatches(cluster, facts.machines)


def _mismatches(cluster: Cluster, machines: Sequence[KnownMachine]) -> Iterator[Finding]:
    ids = {name: node.spec.provider_id for name, node in cluster.snapshot.of(Node).items()}
    if unlike := [m for m in machines if ids.get(m.node) and ids[m.node] != m.provider_id]:
        first = unlike[0]
        example = f"Node {first.node} has {ids[first.node]!r}, and its machine {first.provider_id!r}"
        message = f"the providerIDs of {some([m.node for m in unlike])} are not the back end's: {example}"
        yield _id_finding(Severity.ERROR, first.node, message, _SET_ID)
    if lost := [machine.provider_id for machine in machines if machine.is_running and not machine.node]:
        message = f"the autoscaler removes running machines that have no Node: {some(lost)}"
        fix = f"unless they are still booting, read their kubelet's log, or {_SET_ID}"
        yield _id_finding(Severity.WARNING, lost[0], message, fix)
    known = {machine.provider_id for machine in machines}
    unmatched = group_by_node(cluster).keys() - {machine.node for machine in machines}
    if strays := sorted(name for name in unmatched if ids[name] not in known):
        message = f"only a label puts {some(strays)} in a group: the back end has no machine for them"
        yield _id_finding(Severity.ERROR, strays[0], message, f"remove the label {GROUP_LABEL}, or {_SET_ID}")


def check_starting(cluster: Cluster, facts: Facts) -> Iterator[Finding]:
    finding = partial(Finding, Check.STARTING_NODES, Severity.ERROR)
    allowance = cluster.settings.max_node_startup_time.span
    minutes = f"{allowance / timedelta(minutes=1):g}"
    for group in cluster.groups.values():
        stuck = defaultdict(list)
        for name in sorted(group.nodes):
            node = cluster.snapshot.of(Node)[name]
            created = node.metadata.creation_timestamp
            is_old = created and cluster.now - created > allowance
            if is_old and not node.is_being_deleted and (hold := _hold_on(node, group, cluster)):
                stuck[hold].append(name)
        for (what, fix), names in stuck.items():
            yield finding(
                names[0], f"after more than {minutes} minutes, {some(names)} of {group.id} {what}", fix
            )
    for brake in facts.brakes:
        yield finding(
            brake.subject, brake.message, "fix what keeps the group's new nodes from becoming usable"
        )


def _hold_on(node: Node, group: NodeGroup, cluster: Cluster) -> tuple[str, str] | None:
    """What the node still lacks, and the fix."""
    assessment, template = group.nodes[node.name], cluster.templates.get(group.id)
    if assessment.state is NodeState.TYPICAL:
        return None
    if _was_never_ready(node):
        return "has never been ready", "read the kubelet's log and the node's conditions, or delete the node"
    published = Inventory(cluster.snapshot.slices_by_node.get(node.name, ())).complete_drivers
    if node.is_ready and template and (missing := ", ".join(sorted(template.machine.drivers - published))):
        fix = "check that the driver's pod runs there and tolerates the node's taints"
        return f"has no complete pool from {missing}", fix
    if assessment.overdue:
        fix = "check the controller or driver that should do this, or delete the node"
        return f"still {'; '.join(assessment.overdue)}", fix
    return None


def _was_never_ready(node: Node) -> bool:
    ready, created = node.ready_condition, node.metadata.creation_timestamp
    if ready is None or ready.status == "True":
        return ready is None
    changed = ready.last_transition_time
    return changed is None or created is None or changed - created < _FIRST_REPORT
