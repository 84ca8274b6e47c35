"""The answer of `taintwise init`: a configuration for the nodes that exist, keeping what is configured."""

from collections.abc import Iterator
from typing import Any

from msgspec import NODEFAULT
from msgspec.structs import fields

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.limits import GPUS, KEY_OF_FLAG
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import Manifest, Report, Setting
from taintwise_simulator.objects.node import GROUP_LABEL, Node
from taintwise_simulator.objects.rules import NodeReadinessRule
from taintwise_simulator.reports.doctor.deployment import find_autoscalers
from taintwise_simulator.reports.doctor.limits import limits_of
from taintwise_simulator.reports.draft.grouping import GuessedGroup, guessed_groups
from taintwise_simulator.reports.draft.model import declaration, learn_base_template
from taintwise_simulator.reports.wording import some
from taintwise_simulator.taints.classifier import with_readiness_keys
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


_ZONE_LABEL = "topology.kubernetes.io/zone"
_SIMULATED_PROVIDER = "taintwise://"
_WITHOUT_MACHINES = {
    "simulated": "`simulated` only creates fake Nodes, for trials.",
    "none": "`none` serves the commands that only read, and refuses to add or delete a node.",
}
_BACKEND_NOTE = (
    "For real machines write {kind: cluster-api} or "
    "{kind: grpc, address: HOST:PORT}. Each id below must then be that back end's: put only the back end in "
    "a file, and run `taintwise init --config FILE` to get them."
)
_ORDER_AHEAD_NOTE = (
    "An empty group gets all of its nodes in one order. Decide: `limits` must hold each cluster-wide limit "
    "of your autoscaler, such as --max-nodes-total. `taintwise doctor` compares them."
)


def draft(cluster: Cluster) -> Draft:
    return _Drafter(cluster).run()


class _Drafter:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        readiness = cluster.snapshot.of(NodeReadinessRule).values()
        self._classifier = with_readiness_keys(cluster.settings.taints, readiness)
        self._given: Manifest = _chosen(cluster.settings)
        self._kind = self._given.get("backend", {}).get("kind") or _stand_in_backend(cluster)
        self._has_no_machines = self._kind in _WITHOUT_MACHINES
        self._notes: list[Note] = []

    def run(self) -> Draft:
        found, left_out = guessed_groups(self._cluster, self._classifier)
        entries = {entry["id"]: entry for entry in self._given.get("nodeGroups", ())}
        for guessed in found:
            if guessed.basis and not self._has_no_machines:
                left_out.setdefault("the back end has them in no group", []).extend(
                    n.name for n in guessed.nodes
                )
            else:
                entries[guessed.id] = self._entry(guessed, entries.get(guessed.id, {}))
        if self._has_no_machines:
            self._notes.append(
                Note("", "backend", f"Decide: {_WITHOUT_MACHINES[self._kind]} {_BACKEND_NOTE}")
            )
        if "autoscalerVersion" not in self._given:
            self._notes.append(Note("", "autoscalerVersion", "Decide: the release of your autoscaler."))
        defaults = {
            "backend": {"kind": self._kind},
            "autoscalerVersion": self._cluster.settings.autoscaler_version,
        }
        warnings = [f"left out, since {why}: {some(names)}" for why, names in left_out.items()]
        if not entries:
            warnings.append("there is no node to draft a group from; name a cluster with --kubeconfig or -f")
        config = defaults | self._given | self._ordering_ahead() | {"nodeGroups": list(entries.values())}
        return Draft(config, tuple(self._notes), tuple(warnings))

    def _ordering_ahead(self) -> Manifest:
        """It is safe only within the autoscaler's limits, so those that can be found come with it."""
        if "orderAhead" not in self._given:
            self._notes.append(Note("", "orderAhead", _ORDER_AHEAD_NOTE))
        autoscalers = find_autoscalers(self._cluster.snapshot)
        found: Manifest = {}
        for limit, value in limits_of(autoscalers[0]).items() if len(autoscalers) == 1 else ():
            if limit.flag == GPUS:
                found.setdefault(KEY_OF_FLAG[GPUS], []).append(value)
            else:
                found[KEY_OF_FLAG[limit.flag]] = value if ":" in value else limit.most
        given = self._given.get("limits", {})
        if found.keys() - given.keys():
            self._notes.append(Note("", "limits", f"From the flags of {autoscalers[0]}."))
        return {"orderAhead": True} | ({"limits": found | given} if found else {})

    def _entry(self, guessed: GuessedGroup, given: Manifest) -> Manifest:
        entry = {"id": guessed.id, **given}
        if guessed.basis:
            self._note(guessed, "id", _membership(guessed))
        if self._has_no_machines and "maxSize" not in given:
            entry |= {"minSize": 0, "maxSize": len(guessed.nodes)}
            self._note(guessed, "maxSize", "Decide: this is today's size, so the group cannot grow yet.")
        if "hourlyPrice" not in given:
            self._note(
                guessed, "hourlyPrice", "Decide: add hourlyPrice, so that plans prefer the cheaper group."
            )
        if declared := self._declare(guessed):
            entry.pop("resourceSlices", None)
        return entry | declared

    def _declare(self, guessed: GuessedGroup) -> Manifest:
        base_template = self._base_template(guessed)
        if base_template is None:
            self._note(guessed, "node", "Decide: none of its nodes is healthy enough to copy; declare one.")
            return {}
        try:
            declared = declaration(base_template, self._classifier)
        except FieldError as error:
            self._note(
                guessed, "node", f"Node {base_template.learned_from} cannot be declared as it is: {error}"
            )
            return {}
        machine = base_template.machine.keep_taints(
            lambda placed: not self._classifier.classify(placed.taint.key)
        )
        self._note(guessed, "node", f"Copied from node {base_template.learned_from}.")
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


def _membership(guessed: GuessedGroup) -> str:
    names = some([node.name for node in guessed.nodes])
    return (
        f"Grouped by {guessed.basis}: {names}. Unless a back end claims them, they join the group once they "
        f"have the label {GROUP_LABEL}={guessed.id}."
    )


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
