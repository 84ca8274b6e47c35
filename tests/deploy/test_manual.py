"""The commands of docs/deployment.md, and the rights that the other pages ask for."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy.chart import NAMESPACE, Release, rights
from tests.support.manual import blocks
from tests.support.programs import ROOT, program


def test_the_chart_installs_and_upgrades_as_the_manual_says(control_plane, tmp_path):
    [install] = blocks("docs/deployment.md", "sh")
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


@pytest.mark.parametrize("page", ["cluster-access.md", "safety.md", "cluster-api.md"])
def test_the_chart_grants_what_a_page_asks_for(page):
    release = Release({"backend": {"kind": "cluster-api"}})
    [role] = (
        yaml.safe_load(block) for block in blocks(f"docs/{page}", "yaml") if "rbac.authorization" in block
    )

    # Pools are only listed, to be reported as unsupported.
    missing = rights(role["rules"]) - release.rights() - release.rights(NAMESPACE)
    assert missing <= {("cluster.x-k8s.io", "machinepools", "get")}
