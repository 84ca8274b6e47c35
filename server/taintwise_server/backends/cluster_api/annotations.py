"""Reads the annotations of the autoscaler's own clusterapi provider. A bad one raises ValueError."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from msgspec.structs import fields

from taintwise_server.backends.cluster_api.objects import Scalable
from taintwise_server.config.backends import ClusterApiConfig
from taintwise_server.config.schema import GroupOptions
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.selectors import has_labels

Value = TypeVar("Value")
_PAUSED = "cluster.x-k8s.io/paused"  # whatever the API group is
_COUNT = re.compile(r"\+?[0-9]{1,9}")


def read(annotations: Mapping[str, str], key: str, parse: Callable[[str], Value]) -> Value | None:
    if key not in annotations:
        return None
    try:
        return parse(annotations[key])
    except ValueError as error:
        raise ValueError(f"annotation {key} is {annotations[key]!r}: {error}") from None


def count(text: str) -> int:
    if not _COUNT.fullmatch(text):
        raise ValueError("write a whole number, 0 or more")
    return int(text)


def is_selected(scalable: Scalable, config: ClusterApiConfig) -> bool:
    metadata = scalable.metadata
    if _PAUSED in metadata.annotations or metadata.deletion_timestamp:
        return False
    cluster = scalable.spec.cluster_name or metadata.labels.get(f"{config.api_group}/cluster-name")
    return not config.discovery or any(
        term.namespace in ("", metadata.namespace)
        and term.cluster_name in ("", cluster)
        and has_labels(metadata.labels, term.labels)
        for term in config.discovery
    )


def bounds(scalable: Scalable, api_group: str) -> tuple[int, int]:
    """A maximum of 0 means that it is not autoscaled."""
    prefix, annotations = f"{api_group}/cluster-api-autoscaler-node-group", scalable.metadata.annotations
    least, most = (read(annotations, f"{prefix}-{end}-size", count) or 0 for end in ("min", "max"))
    if least > most:
        raise ValueError(f"annotation {prefix}-min-size is {least}, above its max-size of {most}")
    return least, most


def options(scalable: Scalable, api_group: str) -> tuple[GroupOptions, list[str]]:
    """An option that cannot be read keeps its default. Also returns what is wrong with each of those."""
    chosen: dict[str, Any] = {}
    problems = []
    for field in fields(GroupOptions):
        if parse := _OPTION_PARSERS.get(field.name.rpartition("_")[2]):
            key = f"{api_group}/autoscaling-options-{field.encode_name.lower()}"
            try:
                chosen[field.name] = read(scalable.metadata.annotations, key, parse)
            except ValueError as error:
                problems.append(str(error))
    return GroupOptions(**chosen), problems


def _share(text: str) -> float:
    if not 0 <= (share := float(text)) <= 1:
        raise ValueError("write a number from 0 to 1")
    return share


# By the last word of the option's name.
_OPTION_PARSERS: dict[str, Callable[[str], object]] = {
    "threshold": _share,
    "time": lambda text: Duration(text.lower()),
}
