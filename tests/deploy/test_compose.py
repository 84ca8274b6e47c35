"""All of the playground that needs no autoscaler. tests/autoscaler/test_compose.py runs the rest."""

import http.client
import ssl
from contextlib import closing

import pytest

from taintwise_server.common.listeners import Address
from taintwise_server.config.autoscaler_flags import Wiring, autoscaler_flags
from taintwise_simulator.cluster.settings import Settings
from tests.deploy.compose import LocalCompose, compose_services
from tests.support.server import Provider
from tests.support.view import NODES, SLICES

HANDOVER = "/var/lib/taintwise/autoscaler"


def test_ports_are_published_on_loopback_only():
    ports = [port for service in compose_services().values() for port in service.get("ports", ())]

    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


@pytest.mark.parametrize("release", ["1.34", "1.35", "1.36"])
def test_the_autoscaler_has_every_flag_that_taintwise_writes(release):
    wiring = Wiring(
        f"{HANDOVER}/cloud-config.yaml",
        Address("127.0.0.1", 8088),
        f"{HANDOVER}/tls.crt",
        f"{HANDOVER}/kubeconfig",
    )
    autoscaler = compose_services()["autoscaler"]

    assert set(autoscaler["command"]) >= set(autoscaler_flags(Settings(autoscaler_version=release), wiring))
    assert autoscaler["network_mode"] == "service:taintwise"


def watch_the_view(compose, path):
    """As the autoscaler does. Until someone does, Refresh is refused."""
    trust = ssl.create_default_context(cafile=compose.directory / "state/autoscaler/tls.crt")
    connection = http.client.HTTPSConnection("127.0.0.1", compose.local.ports[8087], context=trust)
    compose.enter_context(closing(connection)).request("GET", f"{path}?watch=true")


def test_the_workload_waits_for_a_node_and_the_harness_passes(tmp_path):
    with LocalCompose(tmp_path) as compose:
        compose.up("workload")
        compose.finish("workload")
        reasons = '--output=jsonpath={.items[*].status.conditions[?(@.type=="PodScheduled")].reason}'
        compose.wait_for(
            lambda: compose.run("workload", "get", "pods", reasons).count("Unschedulable") == 4,
            "the verdicts",
        )
        provider = Provider(f"127.0.0.1:{compose.local.ports[8086]}")
        for path in (NODES, SLICES):
            watch_the_view(compose, path)

        provider.call("NodeGroupIncreaseSize", id="gpu", delta=1)

        compose.start("workload-running")
        compose.finish("workload-running")
        compose.start("harness")
        assert " 0 failed" in compose.finish("harness")
