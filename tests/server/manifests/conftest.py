import pytest

from taintwise_server.common.errors import InputError
from taintwise_server.manifests.objects import read_objects


@pytest.fixture
def save(tmp_path):
    def save(content, name="cluster.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture
def complaint_about(save):
    """The message that refuses a file, after the file's name."""

    def complaint_about(content):
        path = save(content)
        with pytest.raises(InputError) as refusal:
            read_objects([path])
        assert str(refusal.value).startswith(f"{path}: ")
        return str(refusal.value).removeprefix(f"{path}: ")

    return complaint_about
