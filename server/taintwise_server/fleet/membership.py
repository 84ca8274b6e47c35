"""Which group a node belongs to."""

from collections.abc import Mapping

from taintwise_server.backends.backend import BackendGroup, Instance
from taintwise_simulator.objects.node import GROUP_LABEL


class Membership:
    def __init__(self) -> None:
        self.groups: dict[str, BackendGroup] = {}
        self._by_id: dict[str, tuple[str, Instance]] = {}
        self._by_node_name: dict[str, tuple[str, Instance]] = {}

    def update(self, group_id: str, group: BackendGroup | None) -> set[Instance]:
        """Returns the instances that came, went or changed."""
        old = self.groups.pop(group_id, None)
        if group:
            self.groups[group_id] = group
        before, after = (set(known.instances if known else ()) for known in (old, group))
        for instance in before - after:
            for index, key in self._places(instance):
                if index.get(key) == (group_id, instance):
                    del index[key]
        for instance in after - before:
            for index, key in self._places(instance):
                index[key] = (group_id, instance)
        return before ^ after

    def instance_of(self, provider_id: str, name: str) -> tuple[str, Instance] | None:
        """The group's id and the machine."""
        return self._by_id.get(provider_id) or self._by_node_name.get(name)

    def group_of(self, provider_id: str, name: str, labels: Mapping[str, str]) -> str | None:
        """The back end has the first word, and the label the second."""
        if found := self.instance_of(provider_id, name):
            return found[0]
        labelled = labels.get(GROUP_LABEL)
        return labelled if labelled in self.groups else None

    def _places(self, instance: Instance) -> list[tuple[dict[str, tuple[str, Instance]], str]]:
        places = ((self._by_id, instance.id), (self._by_node_name, instance.node_name))
        return [(index, key) for index, key in places if key]
