from functools import partial

import pytest

from tests.support.runtimes import running


@pytest.fixture
def run(control_plane, upstream):
    return partial(running, control_plane.kubeconfig, backend=upstream.config())
