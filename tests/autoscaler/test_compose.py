"""Every service of docker-compose.yml, on its own command."""

import pytest

from tests.deploy.compose import LocalCompose
from tests.support.autoscaler import autoscaler_binary

pytestmark = pytest.mark.autoscaler


def test_the_workload_gets_one_new_node_and_the_harness_passes(tmp_path):
    autoscaler_binary()  # skips before anything has started
    with LocalCompose(tmp_path) as compose:
        compose.up("harness")

        assert " 0 failed" in compose.finish("harness")
        assert compose.processes.keys() == compose.services.keys()
        nodes = compose.run("workload", "get", "pods", "--output=jsonpath={.items[*].spec.nodeName}").split()
        assert len(nodes) == 4 and len(set(nodes)) == 1 and nodes[0] != "gpu-0"
        log = compose.processes["taintwise"].log
        assert log.count("ordered") == log.count("group gpu: ordered 1,") == 1
