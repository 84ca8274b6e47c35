import os
import tempfile
from pathlib import Path

from taintwise_server.common.errors import InputError

PRIVATE = 0o600
# The autoscaler's container may run as another user.
PUBLIC = 0o644


def write_file(path: Path, content: bytes, mode: int = PUBLIC) -> None:
    """A reader sees the old content or the new, never a part."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
            draft.write(content)
        os.chmod(draft.name, mode)
        os.replace(draft.name, path)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}; give --autoscaler-dir a writable folder"
        ) from None
