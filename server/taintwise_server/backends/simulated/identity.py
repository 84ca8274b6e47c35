"""How simulated nodes are named, and found again."""

import re
from urllib.parse import quote, unquote

from taintwise_simulator.objects.node import GROUP_LABEL, Node
from taintwise_simulator.templates.template import group_hash

SIMULATED_LABEL = "taintwise.dev/simulated"
_SCHEME = "taintwise://"


def provider_id(group_id: str, node_name: str) -> str:
    return f"{_SCHEME}{quote(group_id, safe='')}/{node_name}"


def is_simulated(node: Node) -> bool:
    return node.spec.provider_id.startswith(_SCHEME)


def group_of(node: Node) -> str | None:
    """The providerID comes first: it cannot be edited, and holds ids that no label could."""
    if is_simulated(node):
        return unquote(node.spec.provider_id.removeprefix(_SCHEME).partition("/")[0])
    return node.labels.get(GROUP_LABEL) or None


def node_name(group_id: str, suffix: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", group_id.lower())[:40].strip("-")
    stem = slug if slug == group_id else f"{slug}-{group_hash(group_id)[:6]}".lstrip("-")
    return f"{stem}-{suffix}"
