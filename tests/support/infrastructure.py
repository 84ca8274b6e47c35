"""Plays a cloud, its kubelets and its GPU driver, for the back ends that make no machines themselves."""

import threading
from contextlib import suppress
from datetime import UTC, datetime

from tests.support import manifests
from tests.support.kube_api import ApiError


def csi_node(name):
    """Autoscaler 1.37 fails its loop on a Node without one."""
    return manifests.manifest("CSINode", name, spec={"drivers": []})


def boot(api, name, provider_id, *, pool="gpu", devices=8):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    slices = [manifests.resource_slice(name, manifests.gpus(devices))] if devices else []
    node = manifests.node(name, labels={"pool": pool}, since=now, providerID=provider_id)
    for manifest in (*slices, csi_node(name), node):
        try:
            api.create(manifest)
        except ApiError as error:
            if error.status != 409:
                raise


def shut_down(api, name):
    for kind, object_name in (
        ("Node", name),
        ("CSINode", name),
        ("ResourceSlice", f"{name}-{manifests.DRIVER}"),
    ):
        with suppress(ApiError):
            api.delete(kind, object_name)


def occupy(api, node_name):
    """Binds a workload pod to the node."""
    return api.create(manifests.pod(f"on-{node_name}", nodeName=node_name))


def mark_drained(api, node_name):
    """Evicts the pod of `occupy`, as the autoscaler would."""
    with suppress(ApiError):
        api.delete("Pod", f"on-{node_name}")
    return taint_for_deletion(api, node_name)


def taint_for_deletion(api, node_name):
    return api.patch(
        "Node", node_name, {"spec": {"taints": [manifests.taint("ToBeDeletedByClusterAutoscaler")]}}
    )


class Loop:
    """Calls `step` over and over, as a controller does."""

    def __init__(self, step):
        self._step, self._stop = step, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _run(self):
        while not self._stop.wait(0.3):
            with suppress(ApiError):  # a conflict, or an object that has just gone
                self._step()
