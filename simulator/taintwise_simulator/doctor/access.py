"""Checks what the API server serves, and what it allows."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from taintwise_simulator.doctor.facts import Facts, Right
from taintwise_simulator.doctor.report import Check, Finding, Severity

_LIVE = "run it with --kubeconfig, or with --server against a server on a real cluster"
_DEVICE_API = "resource.k8s.io/v1"


def check_rights(facts: Facts) -> Iterator[Finding]:
    finding = partial(Finding, Check.RBAC)
    who, denied, doubt = facts.access
    verbs: dict[Right, list[str]] = defaultdict(list)
    for right in denied:
        verbs[right._replace(verb="")].append(right.verb)
    for right, missing in verbs.items():
        where = f" in namespace {right.namespace}" if right.namespace else ""
        rule = (
            f'{{apiGroups: ["{right.group}"], resources: [{right.resource}], verbs: [{", ".join(missing)}]}}'
        )
        yield finding(
            Severity.ERROR if right.essential else Severity.WARNING,
            right.resource,
            f"{who} may not {' or '.join(missing)} {right.resource}{where}, so {right.loss}",
            f"add {rule} to a {f'Role{where}' if where else 'ClusterRole'} that is bound to it",
        )
    for kind, fault in facts.unread.items():
        fix = "grant list and watch on it if that is forbidden, and else look at the API server"
        yield finding(Severity.ERROR if fault.grave else Severity.WARNING, kind, fault.message, fix)
    if not who:
        yield finding(Severity.UNCHECKED, "rights", doubt or "there is no API server to ask", _LIVE)
    elif doubt:
        yield finding(Severity.UNCHECKED, "rights", doubt, "ask the running server with --server")


def check_api_versions(facts: Facts) -> Iterator[Finding]:
    finding = partial(Finding, Check.API_VERSIONS)
    for fault in facts.undecodable:
        yield finding(
            Severity.WARNING, fault.subject, fault.message, "correct the object, or upgrade taintwise"
        )
    if facts.served is None:
        yield finding(Severity.UNCHECKED, "API", "no API server said what it serves", _LIVE)
        return
    if not (slices := facts.served["ResourceSlice"]):
        message = "the cluster serves no ResourceSlices, so it has no DRA devices"
        yield finding(Severity.ERROR, "ResourceSlice", message, "upgrade Kubernetes to 1.34 or later")
    elif slices != _DEVICE_API:
        message = f"the cluster serves {slices} only, and autoscalers from 1.34 on read {_DEVICE_API}"
        yield finding(Severity.WARNING, "ResourceSlice", message, "upgrade Kubernetes to 1.34 or later")
    if not facts.served["DeviceTaintRule"]:
        yield finding(
            Severity.WARNING,
            "DeviceTaintRule",
            "the cluster serves no DeviceTaintRules, so only drivers can taint devices",
            "for rules, turn on the feature gate DRADeviceTaints (from 1.35 also DRADeviceTaintRules), "
            "and with --runtime-config resource.k8s.io/v1alpha3 (from 1.36 v1beta2)",
        )
