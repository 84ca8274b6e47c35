"""The answer of `taintwise init`: a configuration for the nodes that exist, keeping what is configured."""

from collections.abc import Iterator
from typing import Any

from msgspec import NODEFAULT
from msgspec.structs import fields

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.settings import OLDEST_AUTOSCALER
from taintwise_simulator.objects.codec import convert, to_plain
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import Manifest, Report, Setting
from taintwise_simulator.objects.node import GROUP_LABEL, Node
from taintwise_simulator.objects.rules import NodeReadinessRule
from taintwise_simulator.reports.doctor.deployment import Autoscaler, find_autoscalers
from taintwise_simulator.reports.draft.grouping import GuessedGroup, guessed_groups, membership
from taintwise_simulator.reports.draft.model import (
    declaration,
    learn_base_template,
    unpromised_labels,
    without_labels,
)
from taintwise_simulator.reports.draft.takeover import backend_of, chart_version, extra_args, settings_of
from taintwise_simulator.reports.wording import some
from taintwise_simulator.taints.classifier import TaintClassifier, with_readiness_keys
from taintwise_simulator.templates.base_template import BaseTemplate
from taintwise_simulator.templates.node_with_slices import NodeWithSlices


class Note(Report, frozen=True):
    node_group: str  # empty for a top-level key
    key: str  # which the draft may leave out
    text: str


class Draft(Report, frozen=True):
    config: Manifest
    notes: tuple[Note, ...]
    warnings: tuple[str, ...]
    chart_values: Manifest = {}  # all but `config`


_ZONE_LABEL = "topology.kubernetes.io/zone"
_SIMULATED_PROVIDER = "taintwise://"
_WITHOUT_MACHINES = {
    "simulated": "`simulated` only creates fake Nodes, for trials.",
    "none": "`none` serves the commands that only read, and refuses to add or delete a node.",
}
_BACKEND_NOTE = (
    "For real machines write {kind: cluster-api}, "
    '{kind: aws, autoDiscovery: ["asg:tag=KEY"]} or '
    "{kind: grpc, address: HOST:PORT}. Each id below must then be that back end's: put only the back end in "
    "a file, and run `taintwise init --context= --config FILE` to get them."
)
_ORDER_AHEAD_NOTE = (
    "An empty group gets all of its nodes in one order. Decide: `limits` must hold each cluster-wide limit "
    "of your autoscaler, such as --max-nodes-total. `taintwise doctor` compares them."
)


_DECISIONS = {
    "cluster-api": "Decide: if the Machines are in another cluster, name its kubeconfig here, and mount it.",
    "aws": "Decide: give the chart's service account your autoscaler's IAM role, "
    "by `serviceAccount.annotations` or by EKS Pod Identity.",
}
_DISCOVERY_NOTE = (
    "The back end finds the groups, and each learns its devices from its nodes. To list them here, "
    "put only the back end in a file, and run `taintwise init --context= --config FILE -o helm`."
)
_NO_SCALE_DOWN = "--scale-down-enabled=false"
_WHY_NO_SCALE_DOWN = "Until then the autoscaler would drain nodes that it cannot delete."
_NO_IMAGE = "example.com/taintwise"


def draft(cluster: Cluster, *, for_chart: bool = False) -> Draft:
    return _Drafter(cluster, for_chart).run()


class _Drafter:
    def __init__(self, cluster: Cluster, for_chart: bool) -> None:
        self._cluster, self._for_chart = cluster, for_chart
        self._notes: list[Note] = []
        self._warnings: list[str] = []
        self._autoscaler = self._present_autoscaler()
        self._given: Manifest = _chosen(cluster.settings)
        self._given |= self._from_flags()
        readiness = cluster.snapshot.of(NodeReadinessRule).values()
        self._classifier = with_readiness_keys(
            convert(self._given.get("taints", {}), TaintClassifier), readiness
        )
        self._kind = self._given.get("backend", {}).get("kind") or _stand_in_backend(cluster)
        self._has_no_machines = self._kind in _WITHOUT_MACHINES

    def run(self) -> Draft:
        entries = self._entries()
        if self._has_no_machines:
            self._notes.append(
                Note("", "backend", f"Decide: {_WITHOUT_MACHINES[self._kind]} {_BACKEND_NOTE}")
            )
        if "orderAhead" not in self._given:
            self._notes.append(Note("", "orderAhead", _ORDER_AHEAD_NOTE))
        config: Manifest = (
            {"backend": {"kind": self._kind}, "orderAhead": True} | self._given | {"nodeGroups": entries}
        )
        values = self._chart_values(config.pop("autoscalerVersion", None)) if self._for_chart else {}
        if not self._for_chart and "autoscalerVersion" not in config:
            self._notes.append(Note("", "autoscalerVersion", "Decide: the release of your autoscaler."))
            release = self._autoscaler.release if self._autoscaler else None
            major, minor = max(release or self._cluster.settings.autoscaler_release, OLDEST_AUTOSCALER)
            config["autoscalerVersion"] = f"{major}.{minor}"
        return Draft(config, tuple(self._notes), tuple(self._warnings), values)

    def _present_autoscaler(self) -> Autoscaler | None:
        found = find_autoscalers(self._cluster.snapshot)
        if len(found) > 1:
            names = some([each.deployment.key for each in found])
            self._warnings.append(f"no flags are carried over, since there are several autoscalers: {names}")
        return found[0] if len(found) == 1 else None

    def _from_flags(self) -> Manifest:
        """Orders are safe only within the autoscaler's limits, and answers right only by its settings."""
        if self._autoscaler is None:
            return {}
        found = settings_of(self._autoscaler)
        # A draft that is not for the chart may be used on files, where Cluster API has no groups to find.
        backend = backend_of(self._autoscaler, self._cluster)
        if self._for_chart and "backend" not in self._given and backend:
            found["backend"] = backend
            self._notes.append(Note("", "backend", _DECISIONS[backend["kind"]]))
        for key, value in found.items():
            given: Any = self._given.get(key, value)
            found[key] = value | given if isinstance(value, dict) else given
            if found[key] != self._given.get(key):
                self._notes.append(Note("", key, f"From the flags of {self._autoscaler}."))
        return found

    def _entries(self) -> list[Manifest]:
        found, left_out = guessed_groups(self._cluster, self._classifier)
        entries = {entry["id"]: entry for entry in self._given.get("nodeGroups", ())}
        was_asked = self._has_no_machines or "backend" in _chosen(self._cluster.settings)
        if not was_asked:
            self._notes.append(Note("", "nodeGroups", _DISCOVERY_NOTE))
            return list(entries.values())
        for guessed in found:
            if guessed.basis and not self._has_no_machines:
                left_out.setdefault("the back end has them in no group", []).extend(
                    n.name for n in guessed.nodes
                )
            else:
                entries[guessed.id] = self._entry(guessed, entries.get(guessed.id, {}))
        self._warnings += [f"left out, since {why}: {some(names)}" for why, names in left_out.items()]
        if not entries:
            self._warnings.append(
                "there is no node to draft a group from; name a cluster with --context or -f"
            )
        return list(entries.values())

    def _chart_values(self, configured_release: str | None) -> Manifest:
        def note(key: str, text: str) -> None:
            self._notes.append(Note("", key, text))

        note("image", "Decide: the image that you built from the Dockerfile. None is published.")
        note("autoscaler", "Decide: `version` should have the minor release of your cluster.")
        kept, dropped = extra_args(self._autoscaler) if self._autoscaler else ([], [])
        if kept:
            note("autoscaler", f"`extraArgs` are from the flags of {self._autoscaler}.")
        if dropped:
            note("autoscaler", f"Not carried over from {self._autoscaler}: {', '.join(dropped)}.")
        if self._kind == "none":
            kept = [*(arg for arg in kept if not arg.startswith("--scale-down-enabled=")), _NO_SCALE_DOWN]
            note("autoscaler", f"Remove {_NO_SCALE_DOWN} once there is a back end. {_WHY_NO_SCALE_DOWN}")
            self._warnings.append("backend.kind is none, so this install adds and removes no node")
        version = chart_version(self._cluster, self._autoscaler, configured_release)
        return {"image": {"repository": _NO_IMAGE}, "autoscaler": {"version": version, "extraArgs": kept}}

    def _entry(self, guessed: GuessedGroup, given: Manifest) -> Manifest:
        entry = {"id": guessed.id, **given}
        if guessed.basis:
            entry |= membership(guessed, self._cluster)
            self._note(guessed, "id", f"Grouped by {guessed.basis}: {some([n.name for n in guessed.nodes])}.")
            if "nodeNames" in entry:
                text = (
                    f"No label sets them apart. Later nodes join with the label {GROUP_LABEL}={guessed.id}."
                )
                self._note(guessed, "nodeNames", text)
        if self._has_no_machines and "maxSize" not in given:
            entry |= {"minSize": 0, "maxSize": len(guessed.nodes)}
            self._note(guessed, "maxSize", "Decide: this is today's size, so the group cannot grow yet.")
        if "hourlyPrice" not in given:
            self._note(
                guessed, "hourlyPrice", "Decide: add hourlyPrice, so that plans prefer the cheaper group."
            )
        if declared := self._declare(guessed):
            entry.pop("resourceSlices", None)
            entry.pop("gpus", None)
        return entry | declared

    def _declare(self, guessed: GuessedGroup) -> Manifest:
        base_template = self._base_template(guessed)
        if base_template is None:
            self._note(guessed, "node", "Decide: none of its nodes is healthy enough to copy; declare one.")
            return {}
        unpromised = unpromised_labels(base_template, guessed.nodes)
        try:
            declared = declaration(without_labels(base_template, unpromised), self._classifier)
        except FieldError as error:
            self._note(
                guessed, "node", f"Node {base_template.learned_from} cannot be declared as it is: {error}"
            )
            return {}
        machine = base_template.machine.keep_taints(
            lambda placed: not self._classifier.classify(placed.taint.key)
        )
        self._note(guessed, "node", f"Copied from node {base_template.learned_from}.")
        if unpromised:
            text = (
                f"Left out, since its nodes differ in them, and a new one may too: {', '.join(unpromised)}."
            )
            self._note(guessed, "node", text)
        for text in _doubts(guessed, machine):
            self._note(guessed, "node", text)
        return declared

    def _base_template(self, guessed: GuessedGroup) -> BaseTemplate | None:
        """Only a declaration shields a learned template from one broken node."""
        group = self._cluster.groups.get(guessed.id)
        is_declared = any(e["id"] == guessed.id and "node" in e for e in self._given.get("nodeGroups", ()))
        if is_declared and group and group.base_template and group.base_template.learned_from:
            return group.base_template
        return learn_base_template(self._cluster, guessed.nodes, self._classifier)

    def _note(self, guessed: GuessedGroup, key: str, text: str) -> None:
        self._notes.append(Note(guessed.id, key, text))


def _stand_in_backend(cluster: Cluster) -> str:
    """The simulated one would fill a real cluster with made-up Nodes."""
    nodes = cluster.snapshot.of(Node).values()
    return "simulated" if all(n.spec.provider_id.startswith(_SIMULATED_PROVIDER) for n in nodes) else "none"


def _doubts(guessed: GuessedGroup, machine: NodeWithSlices) -> Iterator[str]:
    if keys := sorted({placed.taint.key for placed in machine.taints()}):
        yield (
            f"Decide: every new node is taken to keep the taints {', '.join(keys)}. "
            "List any temporary ones under taints.startup or taints.status."
        )
    if len(zones := {node.labels.get(_ZONE_LABEL) for node in guessed.nodes}) > 1:
        yield f"Decide: its nodes lie in {len(zones)} zones, and a template names one. Use a group for each."


def _chosen(value: object) -> Any:
    """As plain data, without the keys that have their default."""
    if isinstance(value, tuple):
        return [_chosen(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)  # as it comes back from the Engine API
    if not isinstance(value, Setting):
        return to_plain(value)
    struct = value.__struct_config__
    return ({struct.tag_field: struct.tag} if struct.tag else {}) | {
        field.encode_name: _chosen(getattr(value, field.name))
        for field in fields(value)
        if getattr(value, field.name)
        != (field.default if field.default_factory is NODEFAULT else field.default_factory())
    }
