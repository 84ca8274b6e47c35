import pytest

from tests.support.relay import Relay


@pytest.fixture
def relay(control_plane):
    """In front of the API server. Its `kubeconfig` goes through it."""
    with Relay(control_plane.port) as relay:
        relay.kubeconfig = control_plane.write_kubeconfig(
            "relayed", {"token": control_plane.token}, relay.url
        )
        yield relay
