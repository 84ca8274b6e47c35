"""Carries the present autoscaler's flags over: into the configuration, or into the chart's values."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.limits import GPUS, KEY_OF_FLAG
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import Node
from taintwise_simulator.reports.doctor.deployment import Autoscaler
from taintwise_simulator.reports.doctor.limits import limits_of

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def _duration(values: list[str]) -> str:
    return Duration(values[-1]).text


def _switch(values: list[str]) -> bool:
    return _BOOLEANS[values[-1].lower()]


def _number(values: list[str]) -> int:
    return int(values[-1])


def _names(values: list[str]) -> list[str]:
    return [name for value in values for name in value.split(",") if name]


# The flags that the configuration has a key for, and from which the chart writes them again.
_KEYS: dict[str, tuple[str, Callable[[list[str]], object]]] = {
    "startup-taint": ("taints.startup", _names),
    "ignore-taint": ("taints.startup", _names),
    "startup-taint-prefix": ("taints.startupPrefixes", _names),
    "status-taint": ("taints.status", _names),
    "bypassed-scheduler-names": ("bypassedSchedulerNames", _names),
    "expendable-pods-priority-cutoff": ("expendablePodsPriorityCutoff", _number),
    "new-pod-scale-up-delay": ("newPodScaleUpDelay", _duration),
    "max-node-provision-time": ("maxNodeProvisionTime", _duration),
    "max-node-startup-time": ("maxNodeStartupTime", _duration),
    "skip-nodes-with-custom-controller-pods": ("drain.skipNodesWithCustomControllerPods", _switch),
    "skip-nodes-with-system-pods": ("drain.skipNodesWithSystemPods", _switch),
    "skip-nodes-with-local-storage": ("drain.skipNodesWithLocalStorage", _switch),
    "blocking-system-pod-distruption-timeout": ("drain.blockingSystemPodDisruptionTimeout", _duration),
    "min-replica-count": ("drain.minReplicaCount", _number),
}
# The chart sets these, or they concern a provider that is no longer the autoscaler's own.
_REPLACED = re.compile(
    r"cloud-(provider|config)|kube(config|rnetes)|namespace|address|(grpc-)?expander.*|leader-elect.*|force-ds"
    r"|node-info-cache-expire-time|enable-dynamic-resource-allocation|nodes|node-group-auto-discovery"
    r"|(clusterapi|aws|gce)-.*|allowed-scheduler-names|log[-_](file|dir)"
)
_REGION_LABEL = "topology.kubernetes.io/region"
_OLDEST_IN_CHART = (1, 34)
_NEWEST_TESTED = "1.36.1"
_TESTED_PATCHES = {(1, 34): 1, (1, 35): 0, (1, 36): 1}


def settings_of(autoscaler: Autoscaler) -> Manifest:
    """As keys of the configuration. A flag whose value cannot be read, such as a variable, is left out."""
    found: Manifest = {}
    for flag, (path, _) in _KEYS.items():
        if (value := _value_of(flag, autoscaler)) is not None:
            section, _, key = path.rpartition(".")
            owner = found.setdefault(section, {}) if section else found
            owner[key] = owner[key] + value if key in owner else value
    for limit, text in limits_of(autoscaler).items():
        limits = found.setdefault("limits", {})
        if limit.flag == GPUS:
            limits.setdefault(KEY_OF_FLAG[GPUS], []).append(text)
        else:
            limits[KEY_OF_FLAG[limit.flag]] = text if ":" in text else limit.most
    return found


def _value_of(flag: str, autoscaler: Autoscaler) -> object:
    values = autoscaler.flags.get(flag)
    try:
        return _KEYS[flag][1](values) if values and not _has_variable(values) else None
    except (ValueError, KeyError):
        return None


def _has_variable(values: list[str]) -> bool:
    return any("$" in value for value in values)


def backend_of(autoscaler: Autoscaler, cluster: Cluster) -> Manifest | None:
    """The back end that finds the same groups, where the flags tell it."""
    if autoscaler.last("cloud-provider") == "aws":
        return _aws_backend(autoscaler, cluster)
    if autoscaler.last("cloud-provider") != "clusterapi":
        return None
    discovery = []
    for value in autoscaler.flags.get("node-group-auto-discovery", ()):
        pairs = dict(term.partition("=")[::2] for term in value.partition(":")[2].split(",") if term)
        term: Manifest = {key: pairs.pop(key) for key in ("namespace", "clusterName") if key in pairs}
        discovery.append(term | ({"labels": pairs} if pairs else {}))
    if _has_variable(autoscaler.flags.get("node-group-auto-discovery", [])):
        return None
    return {"kind": "cluster-api"} | ({"discovery": discovery} if discovery else {})


def _aws_backend(autoscaler: Autoscaler, cluster: Cluster) -> Manifest | None:
    flags = {"autoDiscovery": "node-group-auto-discovery", "nodes": "nodes"}
    found = {key: autoscaler.flags[flag] for key, flag in flags.items() if flag in autoscaler.flags}
    # Fewer terms would match other clusters' groups.
    if not found or autoscaler.has_hidden_flags or any(map(_has_variable, found.values())):
        return None
    regions = {node.labels.get(_REGION_LABEL) for node in cluster.snapshot.of(Node).values()} - {None}
    return {"kind": "aws", **({"region": regions.pop()} if len(regions) == 1 else {}), **found}


class ExtraArgs(NamedTuple):
    kept: list[str]
    dropped: list[str]  # only their names: a value may be a secret


def extra_args(autoscaler: Autoscaler) -> ExtraArgs:
    """The flags that the configuration does not stand for."""
    args = ExtraArgs([], [])
    for flag, values in autoscaler.flags.items():
        if _REPLACED.fullmatch(flag) or _has_variable(values):
            args.dropped.append(f"--{flag}")
        elif flag not in KEY_OF_FLAG and (flag not in _KEYS or _value_of(flag, autoscaler) is None):
            args.kept.extend(f"--{flag}={value}" for value in values)
    return args


def chart_version(cluster: Cluster, autoscaler: Autoscaler | None, configured: str | None) -> str:
    """The autoscaler's minor release should be the cluster's."""
    server = cluster.snapshot.server_version

    def releases() -> Iterator[tuple[int, int] | None]:
        yield cluster.settings.autoscaler_release if configured else None
        yield server[:2] if server else None
        yield autoscaler.release if autoscaler else None

    release = next(filter(None, releases()), None)
    if release is None:
        return _NEWEST_TESTED
    release = max(release, _OLDEST_IN_CHART)
    return f"{release[0]}.{release[1]}.{_TESTED_PATCHES.get(release, 0)}"
