"""The parameters of a list or watch request."""

from collections.abc import Mapping
from dataclasses import dataclass

from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.selectors import LabelSelector, parse_selector
from taintwise_simulator.objects.slices import ResourceSlice

_COMMON_FIELDS = ("metadata.name", "metadata.namespace")
_SELECTABLE_FIELDS: dict[type[KubeObject], tuple[str, ...]] = {
    Node: ("spec.unschedulable",),
    ResourceSlice: ("spec.nodeName", "spec.driver", "spec.pool.name"),
}


@dataclass(frozen=True)
class Query:
    watch: bool
    version: str
    exact_version: bool
    initial_events: bool | None
    bookmarks: bool
    timeout: int | None
    labels: LabelSelector
    fields: LabelSelector

    @property
    def is_filtered(self) -> bool:
        return bool(self.labels.match_expressions or self.fields.match_expressions)

    def selects(self, obj: KubeObject) -> bool:
        return not self.is_filtered or (
            self.labels.matches(obj.metadata.labels) and self.fields.matches(_fields(obj))
        )


def parse_query(model: type[KubeObject], parameters: Mapping[str, str]) -> Query:
    """Raises ValueError. `limit` is ignored, as a server may do, so a list never needs continuing."""
    fields = parse_selector(parameters.get("fieldSelector", ""))
    for requirement in fields.match_expressions:
        if requirement.key not in (*_COMMON_FIELDS, *_SELECTABLE_FIELDS.get(model, ())):
            raise ValueError(f"{requirement.key} is not a field that can be selected on")
    timeout = parameters.get("timeoutSeconds") or "0"
    if not (timeout.isascii() and timeout.isdigit() and len(timeout) < 10):
        raise ValueError(f"timeoutSeconds is {timeout!r}; write a whole number of seconds")
    return Query(
        watch=bool(_switch(parameters, "watch")),
        version=parameters.get("resourceVersion", ""),
        exact_version=parameters.get("resourceVersionMatch") == "Exact" or bool(parameters.get("continue")),
        initial_events=_switch(parameters, "sendInitialEvents"),
        bookmarks=bool(_switch(parameters, "allowWatchBookmarks")),
        timeout=int(timeout) or None,
        labels=parse_selector(parameters.get("labelSelector", "")),
        fields=fields,
    )


def _switch(parameters: Mapping[str, str], name: str) -> bool | None:
    return parameters[name].lower() not in ("0", "false") if name in parameters else None


def _fields(obj: KubeObject) -> dict[str, str]:
    fields = {"metadata.name": obj.name, "metadata.namespace": obj.namespace}
    if isinstance(obj, Node):
        fields["spec.unschedulable"] = str(obj.spec.unschedulable).lower()
    if isinstance(obj, ResourceSlice):
        spec = obj.spec
        fields |= {
            "spec.nodeName": spec.node_name or "",
            "spec.driver": spec.driver,
            "spec.pool.name": spec.pool.name,
        }
    return fields
