"""As much of the image as can be had without a container engine."""

import json
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.deploy.chart import Release
from tests.deploy.compose import compose_services
from tests.support.programs import ROOT


def read_stages():
    """By name, each stage's instructions, with those of the stage that it starts from."""
    stages = {}
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        word, _, rest = line.partition(" ")
        if word == "FROM":
            base, _, name = rest.split()
            current = stages[name] = list(stages.get(base, ()))
        elif word.isupper():
            current.append((word, rest))
    return stages


STAGES = read_stages()


def run(command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The build stage's own COPY and RUN steps. Returns what is /opt/taintwise in the image."""
    source, home = tmp_path_factory.mktemp("src"), tmp_path_factory.mktemp("opt")
    admitted = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")}
    for *names, target in (rest.split() for word, rest in STAGES["build"] if word == "COPY"):
        assert admitted >= set(names)
        for name in names:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / target)
    make_venv, install = (
        shlex.split(r.replace("/opt/taintwise", str(home))) for w, r in STAGES["build"] if w == "RUN"
    )
    run([sys.executable, *make_venv[1:]], source)
    # It borrows our dependencies, so nothing is downloaded. pip still holds them to the constraints.
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run([*install, "--no-index", "--no-build-isolation"], source)
    shutil.rmtree(source)
    return home


@pytest.mark.parametrize(
    ("target", "arguments", "shown"),
    [
        ("taintwise", ["template", "gpu", "--example"], "example.com/reserved"),
        ("harness", ["--help"], "grpcurl"),
    ],
)
def test_the_entry_point_runs_from_what_is_copied(image, tmp_path, target, arguments, shown):
    name, *rest = json.loads(dict(STAGES[target])["ENTRYPOINT"])

    assert shown in run([image / "bin" / name, *rest, *arguments], tmp_path)
    origin = run([image / "bin/python", "-c", "import taintwise_server as t; print(t.__file__)"], tmp_path)
    assert Path(origin).is_relative_to(image)


def test_the_images_agree_with_the_chart_and_the_compose_file():
    context = Release().pod["spec"]["securityContext"]
    targets = {service["build"]["target"] for service in compose_services().values() if "build" in service}

    assert list(STAGES)[-1] == "taintwise"
    assert targets == {"taintwise", "harness"}
    assert {dict(STAGES[target])["USER"] for target in targets} == {
        f"{context['runAsUser']}:{context['runAsGroup']}"
    }
    assert context["runAsUser"] != 0
