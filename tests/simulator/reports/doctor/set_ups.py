"""An autoscaler's Deployment as it should be, and ways to spoil it."""

from pathlib import Path

from taintwise_server.common.listeners import Address
from taintwise_server.config.autoscaler_flags import Wiring, autoscaler_flags
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.codec import convert
from tests.clients.cli.running import answer
from tests.support.manifests import workload

IMAGE = "registry.k8s.io/autoscaling/cluster-autoscaler"
WIRING = Wiring(
    Path("/run/t/cloud.yaml"), Address("127.0.0.1", 8088), Path("/run/t/crt"), Path("/run/t/kubeconfig")
)


def good_flags(**settings):
    return autoscaler_flags(convert(settings, Settings), WIRING)


def autoscaler(
    *added, without="", tag="v1.36.1", flags=None, name="scaler", serve=("--autoscaler-dir=/run/t",), **main
):
    args = [flag for flag in flags or good_flags() if not (without and flag.startswith(without))]
    container = {"name": "main", "image": f"{IMAGE}:{tag}", "args": [*args, *added], **main}
    sidecar = {"name": "side", "image": "example.com/taintwise:1", "args": ["serve", *(serve or ())]}
    containers = [sidecar, container] if serve else [container]
    return workload("Deployment", name, 1, containers=containers, serviceAccountName=name)


def findings(checks, *flags, objects=None):
    """Severity and text of each finding of these checks, which must all have a fix."""
    found = [
        each for each in answer("doctor", *flags, objects=objects)["findings"] if each["check"] in checks
    ]
    assert all(each["fix"] for each in found)
    return [f"{each['severity']} {each['message']}; {each['fix']}" for each in found]


def assert_says(found, *expected):
    """Each expectation is a severity, then words of the finding."""
    assert len(found) == len(expected), found
    for text, (severity, _, words) in zip(found, (each.partition(" ") for each in expected), strict=True):
        assert text.startswith(severity) and words in text, text
