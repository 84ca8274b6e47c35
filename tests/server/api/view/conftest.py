import pytest

from tests.support.manifests import group
from tests.support.view import ViewServer


@pytest.fixture(scope="module")
def view(control_plane, tmp_path_factory):
    """Group `gpu` has the nodes gpu-0 and gpu-1, with two GPUs each."""
    config = {"nodeGroups": [group(devices=2, simulated={"initialSize": 2}), group("team/a", devices=1)]}
    with ViewServer(
        tmp_path_factory.mktemp("view"), "--kubeconfig", control_plane.kubeconfig, config=config
    ) as view:
        yield view
