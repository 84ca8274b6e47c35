"""Rewrites what we send into the layout of the device APIs v1beta1 and v1alpha3."""

from typing import Any

from taintwise_server.kube.resources import Resource
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.legacy import LEGACY_API_VERSIONS
from taintwise_simulator.objects.meta import Manifest


def in_layout_of(resource: Resource, manifest: Manifest) -> Manifest:
    """Takes a manifest or a merge patch. The server would silently drop fields of the newer layout."""
    if resource.api_version not in LEGACY_API_VERSIONS:
        return manifest
    copy: Manifest = to_plain(manifest)
    if resource.kind == "ResourceSlice":
        for device in _list_at(copy, "spec", "devices"):
            if "basic" not in device:
                device["basic"] = {key: device.pop(key) for key in list(device) if key != "name"}
    elif resource.kind in ("ResourceClaim", "ResourceClaimTemplate"):
        claim = copy if resource.kind == "ResourceClaim" else copy.get("spec")
        for request in _list_at(claim, "spec", "devices", "requests"):
            request.update(request.pop("exactly", None) or {})
    return copy


def _list_at(parent: Any, *path: str) -> list[Manifest]:
    for step in path:
        parent = (parent or {}).get(step)
    return parent or []
