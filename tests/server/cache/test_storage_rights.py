import dataclasses

from taintwise_simulator.scheduling.simulation import Simulation
from tests.server.cache.test_rights import grant, kubeconfig, reading
from tests.support import manifests as m
from tests.support.engine import cluster_of, decode
from tests.support.live import live_cluster, until


async def test_the_rights_of_0_1_0_leave_only_unbound_volumes_unknown(control_plane):
    wanted = {
        "storageClassName": "late",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    control_plane.api.create(
        m.node("upgraded"),
        m.manifest(
            "StorageClass", "late", provisioner="example.com/disk", volumeBindingMode="WaitForFirstConsumer"
        ),
        m.manifest("PersistentVolumeClaim", "data", spec=wanted),
    )
    mounting = m.pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    added = {"StorageClass", "CSIStorageCapacity", "VolumeAttachment"}

    async with live_cluster(kubeconfig(control_plane, "upgraded", reading(without=added))) as cluster:

        def fits():
            simulation = Simulation(dataclasses.replace(cluster_of(), snapshot=cluster.store.snapshot()))
            return [simulation.judge(decode(pod), "upgraded").fit for pod in (mounting, m.pod("plain"))]

        assert {(fault.kind, fault.stale) for fault in cluster.faults()} == {(kind, False) for kind in added}
        assert fits() == ["UNKNOWN", "FITS"]

        grant(control_plane, "upgraded", reading())
        await until(lambda: fits() == ["FITS", "FITS"], "the class to be read")
