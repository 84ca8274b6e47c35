"""Which group a node belongs to."""

from collections.abc import Mapping
from typing import TypeAlias

from taintwise_server.backends.backend import BackendGroup, Instance, InstanceState
from taintwise_simulator.objects.node import GROUP_LABEL

# Several machines may claim one providerID or one Node. That is a fault, but it must not go unseen.
_Index: TypeAlias = dict[str, list[tuple[str, Instance]]]


class Membership:
    def __init__(self) -> None:
        self.groups: dict[str, BackendGroup] = {}
        self._by_id: _Index = {}
        self._by_node_name: _Index = {}

    def update(self, group_id: str, group: BackendGroup | None) -> set[Instance]:
        """Returns the instances that came, went or changed."""
        old = self.groups.pop(group_id, None)
        if group:
            self.groups[group_id] = group
        before, after = (set(known.instances if known else ()) for known in (old, group))
        for instance in before - after:
            for index, key in self._places(instance):
                index[key].remove((group_id, instance))
                if not index[key]:
                    del index[key]
        for instance in after - before:
            for index, key in self._places(instance):
                index.setdefault(key, []).append((group_id, instance))
        return before ^ after

    def instance_of(self, provider_id: str, name: str) -> tuple[str, Instance] | None:
        """The group's id and the machine."""
        claims = self._by_id.get(provider_id) or self._by_node_name.get(name)
        if not claims:
            return None
        return next((claim for claim in claims if claim[1].state is not InstanceState.DELETING), claims[0])

    def rival_of(self, instance: Instance) -> Instance | None:
        """Another machine that stays, and has the same providerID or Node."""
        others = (other for index, key in self._places(instance) for _, other in index.get(key, ()))
        return next((o for o in others if o != instance and o.state is not InstanceState.DELETING), None)

    def group_of(self, provider_id: str, name: str, labels: Mapping[str, str]) -> str | None:
        """By the back end's instances, or else by the node's label."""
        if found := self.instance_of(provider_id, name):
            return found[0]
        labelled = labels.get(GROUP_LABEL)
        return labelled if labelled in self.groups else None

    def _places(self, instance: Instance) -> list[tuple[_Index, str]]:
        places = ((self._by_id, instance.id), (self._by_node_name, instance.node_name))
        return [(index, key) for index, key in places if key]
