import pytest

from tests.support.rig import Rig


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    try:
        yield rig.__enter__()
    finally:
        rig.close()
