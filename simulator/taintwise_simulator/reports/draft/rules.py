"""The answer of `taintwise rule`: DeviceTaintRules for the devices of some nodes, and of no others."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.kinds import KIND_OF
from taintwise_simulator.objects.meta import Manifest, Report
from taintwise_simulator.objects.names import LABEL_VALUE, QUALIFIED_NAME
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.rules import DeviceTaintRule, DeviceTaintSelector
from taintwise_simulator.objects.slices import Device, Pool, ResourceSlice, ResourceSliceSpec, gather_pools
from taintwise_simulator.objects.taint import NO_EXECUTE, NO_SCHEDULE, Taint
from taintwise_simulator.reports.wording import some
from taintwise_simulator.taints.classifier import TaintClass

EFFECTS = (NO_SCHEDULE, NO_EXECUTE, "None")
_KIND = KIND_OF[DeviceTaintRule]
API_VERSIONS = tuple(map(_KIND.api_version, _KIND.versions))
_READABLE_LENGTH = 54  # with the digest, 63


class DraftedRules(Report, frozen=True):
    rules: tuple[Manifest, ...]
    nodes: tuple[str, ...]  # those whose own devices they taint
    warnings: tuple[str, ...]


def draft_rules(
    cluster: Cluster,
    nodes: Collection[str],
    taint: Taint,
    api_version: str,
    driver: str = "",
    device: str = "",
) -> DraftedRules:
    """One for each pool, or for each device where other nodes use the pool too. Raises FieldError."""
    _check(taint, api_version)
    chosen, reached, shared, selectors = set(nodes), set[str](), [], []
    for pool in gather_pools(cluster.snapshot.of(ResourceSlice).values()):
        if driver not in ("", pool.driver):
            continue
        users = _users(pool, cluster.snapshot.of(Node))
        wanted = {name: on for name, on in users.items() if device in ("", name) and on & chosen}
        own = [name for name, on in wanted.items() if on <= chosen]
        reached.update(*(users[name] for name in own if len(users[name]) == 1))
        shared += [f"{pool.driver}/{pool.name}"] * (len(own) < len(wanted))
        is_whole = own and not device and len(own) == len(users)
        selectors += [
            DeviceTaintSelector(pool.driver, pool.name, name) for name in ([None] if is_whole else own)
        ]
    return DraftedRules(
        tuple(_rule(selector, taint, api_version) for selector in selectors),
        tuple(sorted(reached)),
        tuple(_warnings(cluster, taint, sorted(chosen - reached), shared)),
    )


def _check(taint: Taint, api_version: str) -> None:
    QUALIFIED_NAME.check("key", taint.key)
    LABEL_VALUE.check("value", taint.value)
    for field, value, known in (("effect", taint.effect, EFFECTS), ("apiVersion", api_version, API_VERSIONS)):
        if value not in known:
            raise FieldError(field, value, f"unknown value; write one of {', '.join(known)}")


def _users(pool: Pool, nodes: Mapping[str, Node]) -> dict[str, frozenset[str]]:
    """By device, the nodes that can use it."""

    def reach(owner: ResourceSliceSpec | Device) -> frozenset[str]:
        if owner.node_name:
            return frozenset([owner.node_name])
        if selector := owner.node_selector:
            return frozenset(name for name, node in nodes.items() if selector.matches(name, node.labels))
        return frozenset([*nodes, "a future node"] if owner.all_nodes else ())

    users: dict[str, frozenset[str]] = {}
    for spec in (slice_.spec for slice_ in pool.slices):
        common = reach(spec)
        users |= {
            each.name: reach(each) if spec.per_device_node_selection else common for each in spec.devices
        }
    return users


def _rule(selector: DeviceTaintSelector, taint: Taint, api_version: str) -> Manifest:
    """The name leaves out value and effect, so that applying a stricter rule replaces the earlier one."""
    parts = (taint.key, selector.driver or "", selector.pool or "", selector.device or "")
    digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()[:8]
    readable = re.sub(r"[^a-z0-9]+", "-", f"{taint.key.rpartition('/')[2]} {parts[2]} {parts[3]}".lower())
    return {
        "apiVersion": api_version,
        "kind": _KIND.name,
        "metadata": {"name": f"{readable[:_READABLE_LENGTH].strip('-')}-{digest}"},
        "spec": {"deviceSelector": to_plain(selector), "taint": to_plain(taint)},
    }


def _warnings(cluster: Cluster, taint: Taint, missed: list[str], shared: list[str]) -> Iterator[str]:
    if missed:
        yield (
            f"nothing on {some(missed)} is tainted, as no ResourceSlice has such a device there; "
            "a rule cannot taint a device plugin's devices, so cordon those nodes"
        )
    if shared:
        yield f"devices that other nodes can use too are left untainted, in {some(shared)}"
    if cluster.settings.taints.classify(taint.key) is TaintClass.STARTUP:
        yield f"{taint.key} is a startup taint, so a new node that gets it counts as still starting"
