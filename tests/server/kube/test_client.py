import pytest

from taintwise_server.kube.client import parse_version
from taintwise_server.kube.resources import Resource
from tests.support.live import api_client


@pytest.mark.parametrize(
    ("text", "version"),
    [("v1.34.3-gke.100", (1, 34, 3)), ("v1.37.1+k3s1", (1, 37, 1)), ("v1.36.0-eks-4f4795d", (1, 36, 0))],
)
def test_a_providers_suffix_is_ignored(text, version):
    assert parse_version(text) == version


async def test_discovery(control_plane):
    async with await api_client(control_plane.kubeconfig) as api:
        assert await api.served_versions("resource.k8s.io") == ["v1", "v1alpha3"]
        assert await api.served_versions("cluster.x-k8s.io") == []
        assert await api.resource("v1", "Pod") == Resource("v1", "Pod", "pods", True)
        assert await api.resource("apps/v1", "Scale") is None
        rules = await api.find("resource.k8s.io", "DeviceTaintRule", ["v1", "v1beta2", "v1alpha3"])
        assert rules.path("a") == "/apis/resource.k8s.io/v1alpha3/devicetaintrules/a"
