"""Renders the chart with the real Helm."""

import json
import subprocess
from itertools import product

import yaml

from tests.support.programs import ROOT, program

NAMESPACE = "taintwise"
MINIMAL = {"image": {"repository": "example.com/taintwise"}, "config": {"backend": {"kind": "simulated"}}}


def helm_template(values, namespace=NAMESPACE):
    command = [program("helm"), "template", "taintwise", ROOT / "deploy/chart", f"--namespace={namespace}"]
    return subprocess.run(
        [*command, "--values=-"], input=json.dumps(values), capture_output=True, text=True, timeout=120
    )


def rights(rules):
    """Each as (API group, resource, verb)."""
    return {right for rule in rules for right in product(rule["apiGroups"], rule["resources"], rule["verbs"])}


class Release:
    def __init__(self, config=None, namespace=NAMESPACE, **values):
        done = helm_template(MINIMAL | {"config": MINIMAL["config"] | (config or {}), **values}, namespace)
        assert done.returncode == 0, done.stderr
        self.text = done.stdout
        self.objects = list(filter(None, yaml.safe_load_all(self.text)))
        self.pod = self.one("Deployment")["spec"]["template"]
        [self.sidecar], [self.autoscaler] = self.pod["spec"]["initContainers"], self.pod["spec"]["containers"]

    def all(self, kind):
        return [obj for obj in self.objects if obj["kind"] == kind]

    def one(self, kind):
        [obj] = self.all(kind)
        return obj

    def rights(self, namespace=None):
        """Those that hold in one namespace only or, with None, everywhere."""
        roles = self.all("ClusterRole") + self.all("Role")
        return rights(
            r for role in roles if role["metadata"].get("namespace") == namespace for r in role["rules"]
        )
