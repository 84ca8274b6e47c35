"""Prints the surface of a release: `python -m tests.surface.record CHECKOUT > tests/surface/released.txt`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.control_plane import ControlPlane
from tests.surface import declared
from tests.surface.served import served


def surface_of(checkout):
    folders = (str(checkout / name) for name in ("protos", "simulator", "server", "clients"))
    env = {"PYTHONPATH": os.pathsep.join(folders)}
    command = [sys.executable, declared.__file__, checkout]
    facts = set(subprocess.check_output(command, env=os.environ | env, text=True).splitlines())
    with tempfile.TemporaryDirectory() as directory, ControlPlane(Path(directory)) as plane:
        return facts | served(plane, Path(directory), env=env)


if __name__ == "__main__":
    print(*sorted(surface_of(Path(sys.argv[1]).resolve())), sep="\n")
