"""Checks that each group can say what devices its new nodes bring."""

import re
from collections.abc import Iterator
from functools import partial

from taintwise_simulator.cluster import Cluster, NodeGroup
from taintwise_simulator.doctor.facts import Facts
from taintwise_simulator.doctor.report import Check, Finding, Severity
from taintwise_simulator.objects.node import Node

_finding = partial(Finding, Check.NODE_GROUPS)
_ACCELERATOR = re.compile(r"(?<![a-z])(gpu|tpu|accelerator|neuron|gaudi)", re.IGNORECASE)
_DECLARE = "in its entry under nodeGroups; `taintwise init` drafts them from a live node"


def check_groups(cluster: Cluster, facts: Facts) -> Iterator[Finding]:
    for subject, message, grave in facts.group_faults:
        fix = "mend what the message names, in the back end or in the configuration"
        yield _finding(Severity.ERROR if grave else Severity.WARNING, subject, message, fix)
    if not facts.has_config:
        message = "without taintwise's configuration, only the groups that nodes' labels name are known"
        yield _finding(Severity.UNCHECKED, "nodeGroups", message, "add --config FILE, or use --server")
    elif not cluster.groups and not facts.group_faults:
        fix = "declare nodeGroups, or check the back end's discovery; `taintwise init` drafts them"
        yield _finding(Severity.WARNING, "nodeGroups", "there is no node group to scale", fix)
    for group in cluster.groups.values():
        yield from _check_group(group, cluster)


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
