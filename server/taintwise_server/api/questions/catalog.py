"""Every question, and the part of the engine that answers it."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from taintwise_server.api.questions.input_warnings import input_warnings
from taintwise_server.api.questions.on_demand import read_on_demand, rule_version
from taintwise_server.api.questions.what_if import Manifests
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.errors import Grounds, InputError, Refused
from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.meta import KubeObject, Manifest, Report
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.taint import NO_SCHEDULE, Taint
from taintwise_simulator.objects.unknown_keys import in_objects, key_warnings
from taintwise_simulator.provisioning.report import plan_with_requests
from taintwise_simulator.repair.plan import list_repairs
from taintwise_simulator.repair.report import RepairReport
from taintwise_simulator.repair.situation import GroupFacts
from taintwise_simulator.reports.devices import DeviceMap, map_devices, only_tainted
from taintwise_simulator.reports.doctor.deployment import find_autoscalers
from taintwise_simulator.reports.doctor.diagnose import diagnose
from taintwise_simulator.reports.doctor.report import Diagnosis, Facts
from taintwise_simulator.reports.draft.draft import Draft, draft
from taintwise_simulator.reports.draft.rules import DraftedRules, draft_rules
from taintwise_simulator.reports.explain import Explanation, explain, pods_named
from taintwise_simulator.reports.explain_node import NodeExplanation, explain_node, with_history
from taintwise_simulator.reports.explain_workload import explain_workload
from taintwise_simulator.reports.groups import GroupList, list_groups
from taintwise_simulator.reports.history import DecisionHistory, select
from taintwise_simulator.reports.preview.preview import PreviewError, preview
from taintwise_simulator.reports.preview.report import Preview
from taintwise_simulator.reports.selection import devices_held_in, groups_matching, nodes_matching, plan_for
from taintwise_simulator.reports.template import NoTemplateError, TemplateReport, describe_template
from taintwise_simulator.reports.wording import some
from taintwise_simulator.scale_down.removal import UnknownNodeError, drain
from taintwise_simulator.scale_down.report import DrainReport
from taintwise_simulator.scale_up import report as planning
from taintwise_simulator.topology.gang import NoSuchGangError
from taintwise_simulator.topology.place import place
from taintwise_simulator.topology.report import Placement
from taintwise_simulator.topology.request import PlacementError
from taintwise_simulator.workloads.adapters import (
    AmbiguousNameError,
    NoSuchWorkloadError,
    find_workload,
    model_named,
)

Answer = TypeVar("Answer", bound=Report)


class Gather(NamedTuple):
    """Fetches what only a few questions need beyond the cluster's objects."""

    facts: Callable[[], Awaitable[Facts]]
    decisions: Callable[[], Awaitable[DecisionHistory]]
    repairs: Callable[[], Mapping[str, GroupFacts]] = dict


class Question(Report, Generic[Answer], frozen=True):
    """A subclass is named after its RPC, and has the fields of that RPC's request."""

    answer_type: ClassVar[type[Any]]

    async def prepare(
        self, source: ClusterSource, gather: Gather, assumed: Sequence[KubeObject] = ()
    ) -> Callable[[Cluster], Answer]:
        """Does what needs the event loop. The result may run in any thread, and raises Refused."""
        needed = self.needed_kinds()
        listed = await read_on_demand(source, needed, assumed if needed else ())
        faults = [(fault.kind, fault.message) for fault in source.faults()]
        faults += [(model.__name__, why) for model, why in listed.faults.items()]
        doubts = [f"the answer may be wrong, since not every {kind} is known: {why}" for kind, why in faults]

        def answer(cluster: Cluster) -> Answer:
            try:
                with refusing():
                    return with_warnings(
                        self.answer(listed.under(cluster)),
                        (*input_warnings(source, cluster.settings), *doubts),
                    )
            except Refused as refusal:
                if needed and needed[0] in listed.faults and refusal.grounds is Grounds.NOT_FOUND:
                    message = f"{refusal}, or it cannot be read: {listed.faults[needed[0]]}"
                    raise Refused(Grounds.FAILED_PRECONDITION, message) from None
                raise

        return answer

    def needed_kinds(self) -> Sequence[type[KubeObject]]:
        """Kinds that the answer reads, watched or not. That of the object in question leads."""
        return ()

    def answer(self, cluster: Cluster) -> Answer:
        raise NotImplementedError


def with_warnings(report: Answer, warnings: tuple[str, ...]) -> Answer:
    """A diagnosis has findings instead, and stays as it is."""
    earlier = getattr(report, "warnings", None)
    return replace(report, warnings=(*earlier, *warnings)) if warnings and earlier is not None else report


@contextmanager
def refusing(*errors: type[Exception], grounds: Grounds = Grounds.INVALID_ARGUMENT) -> Iterator[None]:
    """By default, for the errors that bad objects cause."""
    errors = errors or (InputError, FieldError)
    try:
        yield
    except errors as error:
        raise Refused(grounds, str(error)) from None


class ListNodeGroups(Question[GroupList], frozen=True):
    answer_type = GroupList
    selector: str = ""

    def answer(self, cluster: Cluster) -> GroupList:
        return groups_matching(list_groups(cluster), cluster, self.selector)


class GetTemplate(Question[TemplateReport], frozen=True):
    answer_type = TemplateReport
    node_group: str

    def answer(self, cluster: Cluster) -> TemplateReport:
        grounds = Grounds.FAILED_PRECONDITION if self.node_group in cluster.groups else Grounds.NOT_FOUND
        with refusing(NoTemplateError, grounds=grounds):
            return describe_template(cluster, self.node_group)


class ListDevices(Question[DeviceMap], frozen=True):
    answer_type = DeviceMap
    nodes: tuple[str, ...] = ()
    node_group: str = ""
    driver: str = ""
    selector: str = ""
    namespace: str = ""
    tainted: bool = False

    def answer(self, cluster: Cluster) -> DeviceMap:
        _check_nodes_exist(cluster, self.nodes)
        nodes = set(self.nodes) or None
        if self.node_group:
            if self.node_group not in cluster.groups:
                raise Refused(Grounds.NOT_FOUND, f"there is no node group {self.node_group!r}")
            nodes = {name for name in cluster.groups[self.node_group].nodes if not nodes or name in nodes}
        if self.selector:
            nodes = {
                name for name in nodes_matching(cluster, self.selector) if nodes is None or name in nodes
            }
        found = devices_held_in(map_devices(cluster, nodes, self.driver), self.namespace)
        return only_tainted(found) if self.tainted else found


class Plan(Question[planning.Plan], frozen=True):
    answer_type = planning.Plan
    namespace: str = ""
    selector: str = ""

    def answer(self, cluster: Cluster) -> planning.Plan:
        return plan_for(plan_with_requests(cluster), cluster, self.namespace, self.selector)

    def needed_kinds(self) -> Sequence[type[KubeObject]]:
        return [ProvisioningRequest]


class CheckDrain(Question[DrainReport], frozen=True):
    answer_type = DrainReport
    nodes: tuple[str, ...]
    selector: str = ""

    def answer(self, cluster: Cluster) -> DrainReport:
        with refusing(UnknownNodeError, grounds=Grounds.NOT_FOUND):
            return drain(cluster, _chosen_nodes(cluster, self.nodes, self.selector))


def _check_nodes_exist(cluster: Cluster, names: Sequence[str]) -> None:
    # A slice may outlive its Node.
    known = cluster.snapshot.of(Node).keys() | cluster.snapshot.slices_by_node.keys()
    if unknown := [name for name in names if name not in known]:
        raise Refused(Grounds.NOT_FOUND, f"there is no node named {some(unknown)}")


def _chosen_nodes(cluster: Cluster, names: Sequence[str], selector: str) -> Sequence[str]:
    """Never all of them by default, nor none."""
    if bool(names) == bool(selector):
        problem = (
            "give names of nodes or a selector, not both"
            if names
            else "name at least one node, or give a selector"
        )
        raise Refused(Grounds.INVALID_ARGUMENT, problem)
    if chosen := names or nodes_matching(cluster, selector):
        return chosen
    raise Refused(Grounds.NOT_FOUND, f"there is no node that matches {selector!r}")


class PlaceGang(Question[Placement], frozen=True):
    answer_type = Placement
    kind: str
    name: str
    namespace: str = ""
    flavor: str = ""

    def answer(self, cluster: Cluster) -> Placement:
        with refusing(PlacementError), refusing(NoSuchGangError, grounds=Grounds.NOT_FOUND):
            return place(cluster, self.kind, self.name, self.namespace or None, self.flavor or None)

    def needed_kinds(self) -> Sequence[type[KubeObject]]:
        return [model] if (model := model_named(self.kind)) else []


class PreviewRules(Question[Preview], frozen=True):
    answer_type = Preview
    rules: tuple[Manifest, ...] = ()
    rule_manifests: tuple[str, ...] = ()

    def answer(self, cluster: Cluster) -> Preview:
        loaded = Manifests(self.rules, self.rule_manifests).load("the rules")
        with refusing(PreviewError):
            report = preview(cluster, [obj for obj, _ in loaded if isinstance(obj, DeviceTaintRule)])
        return with_warnings(report, key_warnings(in_objects(loaded)))


class ExplainPod(Question[Explanation], frozen=True):
    answer_type = Explanation
    name: str
    namespace: str = ""

    def answer(self, cluster: Cluster) -> Explanation:
        if "/" in self.name:
            return self._of_workload(cluster)
        pods = pods_named(cluster, self.name, self.namespace)
        if not pods:
            where = f" in namespace {self.namespace}" if self.namespace else ""
            message = f"there is no pod named {self.name!r}{where}; `taintwise plan` lists those that wait"
            raise Refused(Grounds.NOT_FOUND, message)
        if len(pods) > 1:
            namespaces = some(sorted(pod.namespace for pod in pods))
            raise Refused(
                Grounds.INVALID_ARGUMENT, f"{namespaces} each have a pod {self.name}; name the namespace"
            )
        return explain(cluster, pods[0])

    def needed_kinds(self) -> Sequence[type[KubeObject]]:
        return [model_named(self.name.rpartition("/")[0]) or Pod, ProvisioningRequest]

    def _of_workload(self, cluster: Cluster) -> Explanation:
        kind, _, name = self.name.partition("/")
        # A namespace may be called `jobs`.
        if self.namespace in ("", kind) and (pods := pods_named(cluster, name, kind)):
            return explain(cluster, pods[0])
        model = model_named(kind)
        if model is None:
            raise Refused(Grounds.INVALID_ARGUMENT, f"{kind!r} is no kind of workload that taintwise reads")
        with refusing(AmbiguousNameError), refusing(NoSuchWorkloadError, grounds=Grounds.NOT_FOUND):
            workload = find_workload(cluster.snapshot, model, name, self.namespace or None)
        return explain_workload(cluster, workload)


class ExplainNode(Question[NodeExplanation], frozen=True):
    answer_type = NodeExplanation
    name: str

    async def prepare(
        self, source: ClusterSource, gather: Gather, assumed: Sequence[KubeObject] = ()
    ) -> Callable[[Cluster], NodeExplanation]:
        answer, history = await Question.prepare(self, source, gather, assumed), await gather.decisions()
        return lambda cluster: with_warnings(
            with_history(answer(cluster), history.decisions), history.warnings
        )

    def answer(self, cluster: Cluster) -> NodeExplanation:
        with refusing(UnknownNodeError, grounds=Grounds.NOT_FOUND):
            return explain_node(cluster, self.name)


class ListDecisions(Question[DecisionHistory], frozen=True):
    answer_type = DecisionHistory
    since: datetime | None = None
    node_group: str = ""
    node: str = ""
    pod: str = ""
    namespace: str = ""

    async def prepare(
        self, source: ClusterSource, gather: Gather, assumed: Sequence[KubeObject] = ()
    ) -> Callable[[Cluster], DecisionHistory]:
        return partial(self.answer_from, await gather.decisions())

    def answer_from(self, history: DecisionHistory, cluster: Cluster) -> DecisionHistory:
        known = {"", *cluster.groups, *(decision.node_group for decision in history.decisions)}
        if self.node_group not in known:
            message = (
                f"there is no node group {self.node_group!r}; name a node or a pod as node/NAME or pod/NAME"
            )
            raise Refused(Grounds.NOT_FOUND, message)
        subjects = {
            "node_group": self.node_group,
            "node": self.node,
            "pod": self.pod,
            "namespace": self.namespace,
        }
        return replace(history, decisions=select(history.decisions, self.since, **subjects))


class ListRepairs(Question[RepairReport], frozen=True):
    answer_type = RepairReport
    node_group: str = ""

    async def prepare(
        self, source: ClusterSource, gather: Gather, assumed: Sequence[KubeObject] = ()
    ) -> Callable[[Cluster], RepairReport]:
        facts = gather.repairs()
        doubts = [f"no step is taken while not every {f.kind} is known: {f.message}" for f in source.faults()]
        return lambda cluster: with_warnings(
            self.answer_from(facts, cluster), (*input_warnings(source, cluster.settings), *doubts)
        )

    def answer_from(self, facts: Mapping[str, GroupFacts], cluster: Cluster) -> RepairReport:
        if self.node_group and self.node_group not in cluster.groups:
            raise Refused(Grounds.NOT_FOUND, f"there is no node group {self.node_group!r}")
        with refusing():
            report = list_repairs(cluster, facts)
        return replace(
            report, repairs=tuple(r for r in report.repairs if self.node_group in ("", r.node_group))
        )


class DraftConfig(Question[Draft], frozen=True):
    answer_type = Draft
    for_chart: bool = False

    def answer(self, cluster: Cluster) -> Draft:
        return draft(cluster, for_chart=self.for_chart)


class DraftRules(Question[DraftedRules], frozen=True):
    answer_type = DraftedRules
    nodes: tuple[str, ...] = ()
    selector: str = ""
    key: str = ""
    value: str = ""
    effect: str = ""
    driver: str = ""
    device: str = ""
    api_version: str = ""

    async def prepare(
        self, source: ClusterSource, gather: Gather, assumed: Sequence[KubeObject] = ()
    ) -> Callable[[Cluster], DraftedRules]:
        version, doubts = await rule_version(source, self.api_version)
        answer = await Question.prepare(replace(self, api_version=version), source, gather, assumed)
        return lambda cluster: with_warnings(answer(cluster), doubts)

    def answer(self, cluster: Cluster) -> DraftedRules:
        nodes = _chosen_nodes(cluster, self.nodes, self.selector)
        _check_nodes_exist(cluster, nodes)
        taint = Taint(self.key, self.value, self.effect or NO_SCHEDULE)
        drafted = draft_rules(cluster, nodes, taint, self.api_version, self.driver, self.device)
        if not drafted.rules:
            raise Refused(Grounds.NOT_FOUND, f"there is no device to taint: {'; '.join(drafted.warnings)}")
        return drafted


class Diagnose(Question[Diagnosis], frozen=True):
    answer_type = Diagnosis
    deployment: str = ""

    async def prepare(
        self, source: ClusterSource, gather: Gather, assumed: Sequence[KubeObject] = ()
    ) -> Callable[[Cluster], Diagnosis]:
        return partial(self.answer_from, await gather.facts())

    def answer_from(self, facts: Facts, cluster: Cluster) -> Diagnosis:
        found = find_autoscalers(cluster.snapshot, self.deployment)
        if self.deployment and not found and "Deployment" not in facts.unread:
            raise Refused(Grounds.NOT_FOUND, f"there is no Deployment named {self.deployment!r}")
        return diagnose(cluster, facts, found)


QUESTIONS: tuple[type[Question[Any]], ...] = (
    *(ListNodeGroups, GetTemplate, ListDevices, Plan, CheckDrain),
    *(PlaceGang, PreviewRules, ExplainPod, DraftConfig, Diagnose, DraftRules),
    *(ExplainNode, ListDecisions, ListRepairs),
)
