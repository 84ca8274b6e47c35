"""The machine that a group's capacity annotations and its infrastructure template declare."""

import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

from taintwise_server.backends.cluster_api.objects import Scalable, count, read
from taintwise_server.backends.entries import merged_taints
from taintwise_server.common.errors import ClusterError
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.resources import Resource
from taintwise_simulator.objects.codec import convert, to_plain
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import Model, object_key
from taintwise_simulator.objects.quantity import Quantity, parse_quantity
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.templates.declaration import declared_node, declared_slices
from taintwise_simulator.templates.gpu_catalogue import catalogue_key
from taintwise_simulator.templates.gpus import GPU_DRIVER, MOST_GPUS, Gpus, with_gpus
from taintwise_simulator.templates.node_with_slices import NodeWithSlices

_PERMANENT_STATUSES = (400, 403, 404)
_log = logging.getLogger(__name__)
_PREFIX = "capacity.cluster-autoscaler.kubernetes.io/"
_RESOURCES = {"cpu": "cpu", "memory": "memory", "ephemeral-disk": "ephemeral-storage"}
_DEFAULT_PODS = 110
_MODEL_LABELS = ("nvidia.com/gpu.product", "cluster-api/accelerator")
# Cluster API passes only these labels of a Machine on to its Node.
_SYNCED_LABEL = re.compile(
    r"(node-role\.kubernetes\.io|([^/]+\.)?(node-restriction\.kubernetes\.io|node\.cluster\.x-k8s\.io))(/.*)?"
)
_TAINT = re.compile(r"([^=:]+)(?:=([^=:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)")


class NodeSystemInfo(Model, frozen=True):
    architecture: str = ""
    operating_system: str = ""


class TemplateStatus(Model, frozen=True):
    """A template's status."""

    capacity: dict[str, Quantity] = {}
    node_info: NodeSystemInfo = NodeSystemInfo()


class TemplateName(NamedTuple):
    group: str
    kind: str
    key: str

    @property
    def is_named(self) -> bool:
        return bool(self.kind and self.key.partition("/")[2])


def template_of(scalable: Scalable) -> TemplateName:
    ref = scalable.spec.template.spec.infrastructure_ref
    return TemplateName(ref.group, ref.kind, object_key(scalable.namespace, ref.name))


class TemplateStatuses:
    def __init__(self) -> None:
        # Without an entry we do not know yet. Guessing would change the declaration later, and undo learning.
        self.known: dict[TemplateName, TemplateStatus] = {}
        self._resources: dict[tuple[str, str], Resource] = {}

    async def read(self, api: ApiClient, name: TemplateName) -> bool:
        """Returns whether it has changed."""
        before = self.known.get(name)
        try:
            self.known[name] = await self._fetch(api, name)
        except (ClusterError, FieldError) as error:
            self._resources.pop((name.group, name.kind), None)
            if before is None and (isinstance(error, FieldError) or error.status in _PERMANENT_STATUSES):
                _log.info("%s %s is unreadable, so only annotations count: %s", name.kind, name.key, error)
                self.known[name] = TemplateStatus()
        return self.known.get(name) != before

    async def _fetch(self, api: ApiClient, name: TemplateName) -> TemplateStatus:
        if not name.is_named:
            return TemplateStatus()
        resource = self._resources.get((name.group, name.kind))
        resource = resource or await api.find(name.group, name.kind, await api.served_versions(name.group))
        if resource is None:
            raise ClusterError("the cluster does not serve its kind", 404)
        self._resources[name.group, name.kind] = resource
        return convert(
            (await api.request("GET", resource.path(name.key))).get("status") or {}, TemplateStatus
        )


def declared_by(scalable: Scalable, status: TemplateStatus, default_architecture: str) -> NodeWithSlices:
    """It may lack CPU or memory. Raises ValueError."""
    annotations, template = scalable.metadata.annotations, scalable.spec.template
    gpus = read(annotations, f"{_PREFIX}gpu-count", count) or 0
    labels = {
        "kubernetes.io/os": status.node_info.operating_system or "linux",
        "kubernetes.io/arch": status.node_info.architecture or default_architecture,
        **{key: value for key, value in template.metadata.labels.items() if _SYNCED_LABEL.fullmatch(key)},
        **_labels(annotations.get(f"{_PREFIX}labels", "")),
    }
    taints = merged_taints(template.spec.taints, _taints(annotations.get(f"{_PREFIX}taints", "")))
    driver, gpu_type = (annotations.get(_PREFIX + key, "") for key in ("dra-driver", "gpu-type"))
    names = (gpu_type, *(labels.get(key, "") for key in _MODEL_LABELS)) if driver == GPU_DRIVER else ()
    model = next(filter(catalogue_key, names), "")
    room = status.capacity | _room(annotations, "" if gpu_type == model else gpu_type, gpus)
    node = {"metadata": {"labels": labels}, "spec": {"taints": taints}, "status": {"capacity": room}}
    try:
        machine = NodeWithSlices(declared_node(to_plain(node)), _slices(driver, gpus))
        return with_gpus(NodeWithSlices(machine.node), Gpus(model, gpus)) if model else machine
    except FieldError as error:
        raise ValueError(f"its {_PREFIX}* annotations make no valid machine: {error}") from None


def _room(annotations: Mapping[str, str], gpu_type: str, gpus: int) -> dict[str, Quantity]:
    amounts = {name: read(annotations, _PREFIX + key, parse_quantity) for key, name in _RESOURCES.items()}
    amounts["pods"] = Quantity(read(annotations, f"{_PREFIX}maxPods", count) or _DEFAULT_PODS)
    if gpu_type:
        amounts[gpu_type] = Quantity(gpus)
    return {name: amount for name, amount in amounts.items() if amount is not None and amount.value}


def _labels(text: str) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in text.split(","))
    return {key.strip(): value.strip() for key, sign, value in pairs if sign}


def _taints(text: str) -> tuple[Taint, ...]:
    forms = (_TAINT.fullmatch(entry.strip()) for entry in text.split(","))
    return tuple(Taint(form[1], form[2] or "", form[3]) for form in forms if form)


def _slices(driver: str, gpus: int) -> tuple[ResourceSlice, ...]:
    if not (driver and gpus):
        return ()
    if gpus > MOST_GPUS:
        raise ValueError(f"annotation {_PREFIX}gpu-count is {gpus}, and a slice holds {MOST_GPUS} devices")
    devices = [{"name": f"gpu-{index}", "attributes": {"type": {"string": "gpu"}}} for index in range(gpus)]
    return declared_slices([{"spec": {"driver": driver, "devices": devices}}])
