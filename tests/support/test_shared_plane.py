import pytest

from tests.support import manifests as m
from tests.support.cluster_api import ClusterApi
from tests.support.kube_api import ApiError


def test_the_next_file_finds_nothing_of_the_last(shared_plane):
    plane = shared_plane.take()
    capi = ClusterApi(plane.api).install()
    capi.create("Machine", "held", {"finalizers": ["example.com/never"]})
    plane.api.create(m.node("n"), m.manifest("Namespace", "team"), m.pod("p", {"namespace": "team"}))
    plane.api.patch("Namespace", "default", {"metadata": {"labels": {"changed": "yes"}}})

    shared_plane.give_back()

    assert shared_plane.take() is plane
    assert plane.api.list("Node") == plane.api.list("Pod") == []
    assert "changed" not in plane.api.get("Namespace", "default")["metadata"]["labels"]
    with pytest.raises(ApiError, match="404"):
        plane.api.get("Namespace", "team")
    assert capi.install().machines() == []
    shared_plane.give_back()
