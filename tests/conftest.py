import pytest

from tests.support.control_plane import ControlPlane


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    """One for each test file, whose tests share its objects."""
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane
