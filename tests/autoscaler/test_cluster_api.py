"""A stock autoscaler scales a MachineDeployment."""

import os

import pytest

from tests.support import manifests
from tests.support.cluster_api import GPU, ClusterApi
from tests.support.cluster_api_manager import RealControllers
from tests.support.infrastructure import Loop

pytestmark = pytest.mark.autoscaler


@pytest.fixture(params=["stand-in", "real"])
def capi(request):
    if request.param == "real" and not os.environ.get("CLUSTER_API_BIN"):
        pytest.skip("set CLUSTER_API_BIN and CLUSTER_API_CRDS; see docs/contributing.md")
    rig = request.getfixturevalue("rig")
    if request.param == "real":
        return rig.enter_context(RealControllers(rig.plane))
    capi = ClusterApi(rig.api).install()
    capi.scalable()
    rig.enter_context(Loop(capi.reconcile))
    return capi


def test_it_grows_from_zero_for_a_claim_and_loses_exactly_the_idle_machine(capi, rig):
    entry = {"id": GPU, "resourceSlices": manifests.group()["resourceSlices"]}
    rig.api.create(manifests.claim_template("all-gpus", count=8))
    rig.serve(entry, backend={"kind": "cluster-api"})
    rig.autoscale(scale_down=True)

    for name in ("one", "two", "three"):
        rig.deploy(1, name, claim="all-gpus")
        rig.wait_until_bound(1, name)
    assert rig.outcome("three", GPU) == (3, 1)
    first, middle, last = machines = capi.machines()
    workload_on = {rig.bound(name)[0]: name for name in ("one", "two", "three")}
    assert sorted(workload_on) == machines

    # Left to itself, a MachineSet would remove the first by name.
    rig.api.patch("Deployment", workload_on[middle], {"spec": {"replicas": 0}})
    rig.wait_for(lambda: len(capi.machines()) < 3, "a Machine to go")
    rig.autoscaler.wait_for_loops(8)
    assert (capi.machines(), capi.replicas(), rig.ordered(GPU)) == ([first, last], 2, 3)
    assert [rig.bound(workload_on[name]) for name in (first, last)] == [[first], [last]]
