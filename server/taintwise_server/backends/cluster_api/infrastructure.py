"""Reads what infrastructure templates say of their machines."""

import logging
from typing import NamedTuple

from taintwise_server.backends.cluster_api.objects import Scalable
from taintwise_server.common.errors import ClusterError
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.resources import Resource
from taintwise_simulator.objects.codec import convert
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import Model, object_key
from taintwise_simulator.objects.quantity import Quantity

_FOR_GOOD = (400, 403, 404)
_log = logging.getLogger(__name__)


class NodeSystemInfo(Model, frozen=True):
    architecture: str = ""
    operating_system: str = ""


class Offer(Model, frozen=True):
    """A template's status."""

    capacity: dict[str, Quantity] = {}
    node_info: NodeSystemInfo = NodeSystemInfo()


class TemplateName(NamedTuple):
    group: str
    kind: str
    key: str


def template_of(scalable: Scalable) -> TemplateName:
    ref = scalable.spec.template.spec.infrastructure_ref
    return TemplateName(ref.group, ref.kind, object_key(scalable.namespace, ref.name))


class Offers:
    def __init__(self) -> None:
        # Without an entry we do not know yet. Guessing would change the declaration later, and undo learning.
        self.known: dict[TemplateName, Offer] = {}
        self._resources: dict[tuple[str, str], Resource] = {}

    async def read(self, api: ApiClient, name: TemplateName) -> bool:
        """Returns whether it has changed."""
        before = self.known.get(name)
        try:
            self.known[name] = await self._fetch(api, name)
        except (ClusterError, FieldError) as error:
            self._resources.pop((name.group, name.kind), None)
            if before is None and (isinstance(error, FieldError) or error.status in _FOR_GOOD):
                _log.info("%s %s is unreadable, so only annotations count: %s", name.kind, name.key, error)
                self.known[name] = Offer()
        return self.known.get(name) != before

    async def _fetch(self, api: ApiClient, name: TemplateName) -> Offer:
        resource = self._resources.get((name.group, name.kind))
        resource = resource or await api.find(name.group, name.kind, await api.served_versions(name.group))
        if resource is None:
            raise ClusterError("the cluster does not serve its kind", 404)
        self._resources[name.group, name.kind] = resource
        return convert((await api.request("GET", resource.path(name.key))).get("status") or {}, Offer)
