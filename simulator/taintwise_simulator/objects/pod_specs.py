"""Finds pod specs by their shape, in manifests whose layout is not known."""

from typing import Any

from taintwise_simulator.objects.rewrite import Change


def holds_pod_spec(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_pod_spec(value) or any(map(holds_pod_spec, value.values()))
    return isinstance(value, list) and any(map(holds_pod_spec, value))


def rewrite_pod_specs(value: Any, change: Change) -> Any:
    """Like `rewrite`, it returns its very argument if nothing changes."""
    if isinstance(value, list):
        items = [rewrite_pod_specs(item, change) for item in value]
        return value if items == value else items
    if not isinstance(value, dict):
        return value
    if _is_pod_spec(value):
        return change(value)
    parts = {key: rewrite_pod_specs(part, change) for key, part in value.items()}
    return value if parts == value else parts


def _is_pod_spec(mapping: dict[str, Any]) -> bool:
    containers = mapping.get("containers")
    return isinstance(containers, list) and any(isinstance(each, dict) for each in containers)
