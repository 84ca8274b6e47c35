import pytest

from tests.support.cluster_api import ClusterApi
from tests.support.relay import Relay
from tests.support.upstream import Upstream


@pytest.fixture
def api(control_plane):
    yield control_plane.api
    for kind in ("Pod", "Node", "ResourceSlice", "Event"):
        control_plane.api.delete(kind)
    for kind in ("ConfigMap", "Event"):
        control_plane.api.delete(kind, namespace="kube-system")


@pytest.fixture(scope="module")
def installed_cluster_api(control_plane):
    return ClusterApi(control_plane.api).install()


@pytest.fixture
def capi(installed_cluster_api, api):
    yield installed_cluster_api
    installed_cluster_api.clear()


@pytest.fixture
def upstream(api):
    with Upstream(api, groups=("gpu", "other")) as provider:
        yield provider


@pytest.fixture
def relay(control_plane):
    """In front of the API server. Its `kubeconfig` goes through it."""
    with Relay(control_plane.port) as relay:
        relay.kubeconfig = control_plane.write_kubeconfig(
            "relayed", {"token": control_plane.token}, relay.url
        )
        yield relay
