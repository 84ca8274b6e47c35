"""-n, -l, -o name, -o wide and node/NAME."""

import pytest

from tests.clients.cli.running import answer, printed, run, saved
from tests.server.api.engine import scene
from tests.support.programs import ROOT

DRAIN = ("--config", ROOT / "examples/drain/config.yaml", "-f", ROOT / "examples/drain/cluster.yaml")
PODS = """
{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: ml, labels: {app: x}},
 spec: {containers: [{name: c}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: b, namespace: ml}, spec: {containers: [{name: c}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: j, namespace: web}
spec: {template: {metadata: {labels: {app: x}}, spec: {containers: [{name: c}]}}}
"""


@pytest.mark.parametrize(
    ("flags", "pods"),
    [
        ("-n ml", "a b"),
        ("-l app=x", "a j-0"),
        ("-n ml -l !app", "b"),
        ("-n ml -A -l app=x", "a j-0"),
        ("-n no", ""),
    ],
)
def test_plan_lists_only_the_chosen_pods(flags, pods):
    result = run("plan", "--example", "-f", "-", "-o", "name", *flags.split(), stdin=PODS)

    assert result.stdout.split() == [f"pod/{name}" for name in pods.split()]


def test_a_narrowed_plan_keeps_the_scale_ups_and_says_whose_they_are():
    assert (
        answer("plan", "--example", "-n", "no")["scaleUps"] == answer("plan", "--example")["scaleUps"] != []
    )
    assert "For all pending pods" in printed("plan", "--example", "-n", "no")


def test_wide_gives_each_pod_and_device_a_row():
    assert all(
        pod["pod"] in printed("plan", "--example", "-o", "wide")
        for pod in answer("plan", "--example")["pods"]
    )
    assert printed("devices", "--example", "-o", "wide") == printed("devices", "node/gpu-a", "--example")


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("devices -l kubernetes.io/hostname!=gpu-a", "node/gpu-b node/gpu-c"),
        ("devices no/gpu-a nodes/gpu-b -l kubernetes.io/hostname=gpu-b", "node/gpu-b"),
        ("devices -l rack=none", ""),
        ("drain node/gpu-b Node/gpu-c", "node/gpu-c"),
        ("drain -l kubernetes.io/hostname=gpu-c", "node/gpu-c"),
        ("explain po/shell", "pod/shell"),
    ],
)
def test_names(command, names):
    assert printed(*command.split(), *DRAIN, "-o", "name").split() == names.split()


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("devices -n default", "node/a"),
        ("devices -n def", ""),
        ("groups -l kubernetes.io/hostname=b", "gpu"),
        ("groups -l pool=cpu", "cpu"),
        ("template gpu", "node/a node/b"),
        ("place job/gang", ""),
    ],
)
def test_names_in_a_cluster_with_groups(command, names, tmp_path):
    words = [*command.split(), "--config", saved(tmp_path / "config.json", scene.CONFIG), "-o", "name"]

    assert printed(*words, objects=scene.objects()).split() == names.split()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["drain"], "name at least one node"),
        (["drain", "-l", " "], "it is blank"),
        (["drain", "-l", "rack=none"], "there is no node that matches 'rack=none'"),
        (["drain", "gpu-a", "-l", "a"], "not both"),
        (["drain", "pod/gpu-a"], "is not a node"),
        (["plan", "-l", "a=(b"], "cannot read the selector"),
    ],
)
def test_a_bad_choice_is_refused(words, complaint):
    result = run(*words, *DRAIN)

    assert result.exit_code == 2
    assert complaint in result.stderr
