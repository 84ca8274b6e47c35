"""Instances that stand for orders which the back end lists no machine for.

Without them the autoscaler would lower the target after its provision time, and a refusal of that ends its
loop for every group. It deletes placeholders instead, and only logs a refusal.
"""

from taintwise_server.backends.backend import BackendGroup, Instance, InstanceState

_SCHEME = "taintwise-placeholder://"
_MOST = 5000  # Kubernetes' limit on nodes, against a back end that gives an absurd size


def placeholders(group: BackendGroup) -> list[Instance]:
    slots = range(len(group.staying), group.target_size)[:_MOST]
    return [Instance(f"{_SCHEME}{group.id}/{slot}", InstanceState.CREATING) for slot in slots]


def group_of_placeholder(provider_id: str) -> str | None:
    return provider_id[len(_SCHEME) :].rpartition("/")[0] if provider_id.startswith(_SCHEME) else None
