"""Every command and program in the manual runs as it is written, from the top of the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from taintwise_server.config.loader import ConfigSource
from tests.support.manifests import workload
from tests.support.manual import PAGES, blocks, fenced
from tests.support.programs import ROOT, program
from tests.support.server import Server

DEFAULT_ADDRESS = "127.0.0.1:8086"
# test_tasks.py and tests/deploy/test_manual.py run these, on a real API server.
NEED_A_CLUSTER = ("docs/tasks.md", "docs/install.md")
SCRIPTS = [b for page in PAGES if page not in NEED_A_CLUSTER for b in fenced(page) if b.language == "sh"]
CONFIGURATIONS = [
    (page, text) for page in PAGES for text in blocks(page, "yaml") if not text.startswith("apiVersion")
]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("example"), "--example") as server:
        yield server


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip() not in ("", "...")]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.page)
def test_commands_succeed_and_print_what_is_shown(script, example):
    folders = [Path(sys.executable).parent, *os.environ["PATH"].split(os.pathsep)]
    if "grpcurl" in script.text or "harness" in script.text:
        folders.insert(0, Path(program("grpcurl")).parent)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "PYTEST"))}
    env["PATH"] = os.pathsep.join(map(str, folders))
    commands = script.text.replace(DEFAULT_ADDRESS, example.address)
    commands = commands.replace("make test", "make --dry-run test")  # which is what runs this test

    printed = squeezed(run(["bash", "-eo", "pipefail", "-c", commands], cwd=ROOT, env=env))

    assert printed
    assert [line for line in squeezed(script.shown) if line not in printed] == []


def test_no_command_hides_in_a_block_that_is_not_run():
    unrun = [b for page in PAGES for b in fenced(page) if b.language not in ("sh", "yaml", "python")]
    programs = ("taintwise ", "make ", "python ", "grpcurl ", "helm ", "kubectl ", "pip ", "$ ")

    assert [line for block in unrun for line in block.text.splitlines() if line.startswith(programs)] == []


def test_the_python_example_finds_the_pods_that_cannot_fit(example, tmp_path):
    [code] = blocks("docs/api.md", "python")
    job = workload("Deployment", "lost", 2, claim=None, nodeSelector={"pool": "nowhere"})
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    code = code.replace(DEFAULT_ADDRESS, example.address) + "print(*stuck)"

    assert run([sys.executable, "-c", code], cwd=tmp_path).split() == ["default/lost-0", "default/lost-1"]


@pytest.mark.parametrize(("page", "text"), CONFIGURATIONS, ids=[page for page, _ in CONFIGURATIONS])
def test_configurations_load(page, text, tmp_path):
    (tmp_path / "config.yaml").write_text(text)

    config = ConfigSource(str(tmp_path / "config.yaml")).load()

    written = yaml.safe_load(text).get("nodeGroups", [])
    assert [group.id for group in config.node_groups] == [group["id"] for group in written]
