"""An installed taintwise serves the example from outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.programs import ROOT
from tests.support.server import Server

PACKAGES = ("taintwise", "taintwise_server", "taintwise_simulator", "taintwise_protos")


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(directory):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, ROOT)
    return next(directory.glob("*.whl"))


def git_url(directory):
    """A repository of the files that git would keep, so that the test also sees what is not committed yet."""
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    git = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *step)
    return f"git+{directory.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_serves_the_example(tmp_path, source):
    home = tmp_path / "venv"
    venv.create(home)
    python = home / "bin" / "python"
    # It borrows our dependencies, so nothing is downloaded. Our editable install does not come along.
    site = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    pip = [
        python,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--ignore-installed",
    ]

    run(*pip, source(tmp_path / "source"), cwd=tmp_path)

    for package in PACKAGES:
        assert run(python, "-c", f"import {package}; print({package}.__file__)", cwd=tmp_path).startswith(
            str(site)
        )
    assert list((site / "taintwise_protos").rglob("externalgrpc.proto"))
    assert "Usage: kubectl taintwise" in run(home / "bin" / "kubectl-taintwise", "--help")
    with Server(tmp_path, "--example", command=home / "bin" / "taintwise") as server:
        assert server.template_taints() == ["example.com/reserved", "nvidia.com/gpu"]
