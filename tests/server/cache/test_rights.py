import asyncio
from itertools import product

import pytest

from taintwise_server.common.errors import ClusterError
from taintwise_simulator.objects.kinds import KINDS, UNWATCHED_KINDS
from taintwise_simulator.objects.pod import Pod
from tests.support import manifests as m
from tests.support.live import healed, live_cluster, service_account, stale_kinds, until
from tests.support.manual import role_rules
from tests.support.programs import eventually


def reading(without=(), verbs=("list", "watch")):
    kinds = [kind for kind in KINDS if kind.name not in without]
    return [{"apiGroups": [kind.group], "resources": [kind.plural], "verbs": verbs} for kind in kinds]


def kubeconfig(plane, name, rules):
    token = service_account(plane, name, rules)
    asked = {
        "user": f"system:serviceaccount:default:{name}",
        "resourceAttributes": {"verb": "list", "resource": "nodes"},
    }
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    eventually(
        lambda: plane.api.request("POST", reviews, {"spec": asked})["status"]["allowed"], "the role to apply"
    )
    return plane.write_kubeconfig(name, {"token": token})


def grant(plane, name, rules):
    plane.api.patch("ClusterRole", name, {"rules": rules}, api_version="rbac.authorization.k8s.io/v1")


def test_the_manual_asks_for_exactly_the_rights_that_we_use():
    def rights(rules):
        return {
            right for rule in rules for right in product(rule["apiGroups"], rule["resources"], rule["verbs"])
        }

    assert rights(role_rules("taintwise-read")) == rights(reading()) | {
        (kind.group, kind.plural, "list") for kind in UNWATCHED_KINDS if kind.name != "ComputeDomain"
    }


async def test_rights_withdrawn_and_given_back(control_plane):
    async with live_cluster(kubeconfig(control_plane, "fickle", reading()), watch_length=1) as cluster:
        await healed(cluster)
        grant(control_plane, "fickle", reading(without=["Pod", "Job"]))
        await until(lambda: len(cluster.faults()) == 2, "two faults")
        assert [(fault.kind, fault.stale) for fault in cluster.faults()] == [("Pod", True), ("Job", False)]
        assert "pods is forbidden" in cluster.faults()[0].message
        control_plane.api.create(m.pod("unseen"))

        grant(control_plane, "fickle", reading())
        await healed(cluster)
        await until(lambda: "default/unseen" in cluster.store.of(Pod), "the missed pod")


@pytest.mark.parametrize(
    ("name", "rules", "kind"),
    [
        ("no-rules", reading(without=["DeviceTaintRule"]), "DeviceTaintRule"),
        ("no-watch", reading(without=["Node"]) + reading(verbs=["list"]), "Node"),
    ],
)
async def test_start_waits_for_an_essential_kind(control_plane, name, rules, kind):
    async with live_cluster(kubeconfig(control_plane, name, rules), start=False) as cluster:
        starting = asyncio.create_task(cluster.start())
        await until(lambda: stale_kinds(cluster) == {kind}, "the other kinds")
        await until(lambda: any("forbidden" in fault.message for fault in cluster.faults()), "the reason")
        await asyncio.wait([starting], timeout=0.5)
        assert not starting.done()
        grant(control_plane, name, reading())
        await asyncio.wait_for(starting, 60)
        assert not stale_kinds(cluster)


@pytest.mark.parametrize("watch", [True, False])
async def test_a_forbidden_optional_kind_is_only_reported(control_plane, watch):
    # The last two are not served, so no right to them is missed.
    rules = reading(without=["Deployment", "Workload", "NodeReadinessRule"])
    async with live_cluster(
        kubeconfig(control_plane, f"side-{watch}".lower(), rules), watch=watch
    ) as cluster:
        assert [(fault.kind, fault.stale) for fault in cluster.faults()] == [("Deployment", False)]


async def test_listing_once_fails_without_an_essential_kind(control_plane):
    path = kubeconfig(control_plane, "no-pods", reading(without=["Pod"]))
    with pytest.raises(ClusterError, match="pods is forbidden") as refusal:
        async with live_cluster(path, watch=False):
            pass
    assert refusal.value.status == 403
