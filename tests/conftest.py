import gc
import os
import subprocess
import sys

import pytest

from tests.support import forked
from tests.support.control_plane import ControlPlane
from tests.support.programs import ROOT
from tests.support.shared_plane import SharedPlane

# Without cached bytecode, each worker and each process that a test starts compiles the project again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# No test may find the cluster of whoever runs it: by $KUBECONFIG, by ~/.kube/config, or from inside a pod.
os.environ["KUBECONFIG"] = os.devnull
os.environ.pop("KUBERNETES_SERVICE_HOST", None)
# Nor their AWS account, or a metadata service. Nothing listens at this endpoint.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    BOTO_CONFIG=os.devnull,
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    AWS_EC2_METADATA_DISABLED="true",
)
forked.enable(ROOT)


@pytest.fixture(scope="session")
def shared_plane(tmp_path_factory):
    with SharedPlane(lambda: tmp_path_factory.mktemp("control-plane")) as shared:
        yield shared


@pytest.fixture(scope="module")
def control_plane(request, shared_plane, tmp_path_factory):
    """Each file finds it empty, and its tests share its objects.

    A file that sets API_SERVER_FLAGS gets one of its own, with those flags.
    """
    if flags := getattr(request.module, "API_SERVER_FLAGS", None):
        with ControlPlane(tmp_path_factory.mktemp("control-plane"), flags=flags) as plane:
            yield plane
    else:
        yield shared_plane.take()
        shared_plane.give_back()


@pytest.fixture(scope="session", autouse=True)
def no_processes_in_unit_tests(pytestconfig):
    """What a test does decides its tier, so there is no mark to forget."""
    with pytest.MonkeyPatch.context() as patch:
        for starter in (subprocess.Popen, forked.Forked) if pytestconfig.getoption("unit") else ():
            patch.setattr(starter, "__init__", lambda *_, **__: pytest.skip("it starts a process"))
        yield


def pytest_addoption(parser):
    parser.addoption("--unit", action="store_true", help="skip each test that starts a process")


def pytest_collection_modifyitems(items):
    """The files with a control plane go first, so that no worker is left alone with one at the end."""
    slow = {item.path for item in items if "shared_plane" in item.fixturenames}
    items.sort(key=lambda item: item.path not in slow)
    gc.freeze()  # or each full collection walks every module and test again
