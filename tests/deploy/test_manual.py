"""The commands of docs/install.md, and the rights that it asks for."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.deploy.chart import NAMESPACE, Release, rights
from tests.support.manual import blocks, role_rules
from tests.support.programs import ROOT, program


def test_the_chart_installs_and_upgrades_as_the_manual_says(control_plane, tmp_path):
    [install] = blocks("docs/install.md", "sh")
    path = os.pathsep.join([str(Path(program("helm")).parent), os.environ["PATH"]])
    env = {"PATH": path, "HOME": str(tmp_path), "KUBECONFIG": str(control_plane.kubeconfig)}

    for revision in (1, 2):
        done = subprocess.run(
            install, shell=True, cwd=ROOT, env=env, capture_output=True, text=True, timeout=180
        )

        assert done.returncode == 0, done.stderr
        assert f"REVISION: {revision}" in done.stdout
    assert (
        control_plane.api.get("Deployment", "taintwise", namespace=NAMESPACE)["metadata"]["generation"] == 1
    )


@pytest.mark.parametrize("role", ["taintwise-read", "taintwise-state", "taintwise-cluster-api"])
def test_the_chart_grants_what_the_manual_asks_for(role):
    release = Release({"backend": {"kind": "cluster-api"}})

    # Pools are only listed, to be reported as unsupported.
    missing = rights(role_rules(role)) - release.rights() - release.rights(NAMESPACE)
    assert missing <= {("cluster.x-k8s.io", "machinepools", "get")}
