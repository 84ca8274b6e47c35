"""Rewrites the device APIs v1alpha3 and v1beta1 into the layout that v1beta2 and v1 share."""

from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.rewrite import rewrite

LEGACY_API_VERSIONS = ("resource.k8s.io/v1alpha3", "resource.k8s.io/v1beta1")


def upgrade(kind: str, manifest: Manifest) -> Manifest:
    """Goes by shape: a current manifest passes unchanged, and a malformed one is left for the decoder."""
    match kind:
        case "ResourceSlice":
            return rewrite(manifest, "spec.devices.*", _flatten_device)
        case "ResourceClaim":
            return rewrite(manifest, "spec.devices.requests.*", _nest_request)
        case "ResourceClaimTemplate":
            return rewrite(manifest, "spec.spec.devices.requests.*", _nest_request)
    return manifest


def _flatten_device(device: Manifest) -> Manifest:
    basic = device.get("basic")
    if not isinstance(basic, dict):
        return device
    flat = {key: value for key, value in {**device, **basic}.items() if key != "basic"}
    if isinstance(flat.get("capacity"), dict):
        # v1alpha3 writes a capacity as a bare quantity.
        flat["capacity"] = {
            name: amount if isinstance(amount, dict) else {"value": amount}
            for name, amount in flat["capacity"].items()
        }
    return flat


def _nest_request(request: Manifest) -> Manifest:
    if request.get("deviceClassName") == "":  # as v1beta1 writes it beside firstAvailable
        return {key: value for key, value in request.items() if key != "deviceClassName"}
    if not request.get("deviceClassName") or "exactly" in request:
        return request
    exactly = {key: value for key, value in request.items() if key not in ("name", "firstAvailable")}
    return {"name": request.get("name", ""), "exactly": exactly}
