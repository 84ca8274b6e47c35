import pytest


@pytest.fixture
def scene(running):
    """Each file has its own `running`."""
    running.wait_for_state("READY")
    yield running
    running.vacate_node()
