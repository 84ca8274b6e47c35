import pytest
from click.testing import CliRunner

from taintwise.harness.__main__ import main
from tests.clients.harness.interposer import Interposer
from tests.support.manifests import group
from tests.support.programs import program
from tests.support.server import Server

CONFIG = {
    "gpuLabel": "example.com/gpu-type",
    "nodeGroups": [
        group(
            labels={"example.com/gpu-type": "a100"},
            hourlyPrice=8,
            options={"scaleDownUnneededTime": "5m"},
            simulated={"initialSize": 2, "bootTime": "1s"},
        ),
        group("slow", devices=0, simulated={"bootTime": "1h"}),
        group("x-full", maxSize=0),
    ],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), config=CONFIG, objects=[]) as server:
        yield server


@pytest.fixture
def interposer(server):
    with Interposer(server.channel) as interposer:
        yield interposer


@pytest.fixture
def harness(interposer):
    def run(*flags):
        flags = ["--address", interposer.address, "--grpcurl", program("grpcurl"), *flags]
        return CliRunner().invoke(main, flags, catch_exceptions=False)

    return run
