import json
import subprocess
import sys

import pytest

from taintwise_simulator.objects.field_errors import FieldError
from tests.support import manifests
from tests.support.programs import free_port, taintwise
from tests.support.runtimes import config_of
from tests.support.server import Server

GRPC = {"kind": "grpc", "address": "127.0.0.1:1"}


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"backend": {"kind": "grpc"}}, "backend.address"),
        ({"backend": GRPC | {"address": "http://host"}}, "backend.address"),
        ({"backend": {"address": "host:1"}}, "backend.address"),
        ({"backend": GRPC | {"cert": "a.crt"}}, "backend.key"),
        ({"backend": GRPC | {"timeout": "0s"}}, "backend.timeout"),
        ({"backend": GRPC | {"kubeconfig": "a"}}, "backend.kubeconfig"),
        ({"backend": {"kind": "cluster-api", "discovery": [{"namespace": "A"}]}}, "discovery[0].namespace"),
        ({"brake": {"pause": "5h"}}, "brake.pause"),
        ({"stateNamespace": "a/b"}, "stateNamespace"),
    ],
)
def test_a_bad_key_is_named(keys, field):
    with pytest.raises(FieldError) as caught:
        config_of(**keys)
    assert field in str(caught.value)


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        (
            {"kind": "gce"},
            'kind is "gce": unknown value; write one of aws, cluster-api, grpc, none, simulated',
        ),
        ({"kind": "aws", "autoDiscovery": ["tag=a"]}, 'autoDiscovery[0] is "tag=a": write "asg:tag=KEY,'),
        ({"kind": "aws", "autoDiscovery": ["asg:tag="]}, "autoDiscovery[0]"),
        ({"kind": "aws", "autoDiscovery": ["asg:tag=a, b"]}, "no space after a comma"),
        ({"kind": "aws", "nodes": ["3:2:gpu"]}, 'nodes[0] is "3:2:gpu": write MIN:MAX:NAME'),
        ({"kind": "aws", "timeout": "1s"}, "only kind grpc has it"),
        ({"maxLag": "1s"}, "only kind grpc or aws has it"),
        ({"kind": ["grpc"]}, "write one of aws, cluster-api"),
        (GRPC | {"timout": "1s"}, "did you mean timeout?"),
        ({"timeout": "1s"}, 'backend.timeout is "1s": only kind grpc has it, and the kind is simulated'),
        ("grpc", "write a mapping"),
    ],
)
def test_a_bad_back_end_gets_its_fix(backend, message):
    with pytest.raises(FieldError) as caught:
        config_of(backend=backend)
    assert message in str(caught.value)


@pytest.mark.parametrize("kind", [None, "simulated", "none", "cluster-api"])
def test_another_kinds_keys_may_be_spelt_out_at_their_defaults(kind):
    defaults = {"address": "", "timeout": "5000ms", "pollInterval": "5s", "cert": None, "discovery": []}

    assert config_of(backend={"kind": kind, **defaults}) == config_of(backend={"kind": kind or "simulated"})


def written(tmp_path, **keys):
    (path := tmp_path / "config.json").write_text(json.dumps(keys))
    return path


def test_a_command_names_an_unusable_certificate_or_an_absent_provider(tmp_path):
    backend = GRPC | {"address": f"127.0.0.1:{free_port()}"}
    for keys, status, why in [({"cacert": __file__}, 2, "backend.cacert"), ({}, 1, backend["address"])]:
        done = taintwise("template", "gpu", "--config", written(tmp_path, backend=backend | keys))
        assert (done.returncode, why in done.stderr, "Traceback" in done.stderr) == (status, True, False)


def test_on_files_cluster_api_answers_commands_with_no_network_library_but_does_not_serve(tmp_path):
    config = written(tmp_path, backend={"kind": "cluster-api"}, nodeGroups=[manifests.group()])
    script = "from taintwise.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", script, "template", "gpu", "--config", config]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"aiohttp", "grpc", "msgspec"} == {"msgspec"}
    assert "needs a live cluster" in taintwise("serve", "--config", config).stderr


def test_without_the_view_an_extended_resource_counts_only_untainted_devices(tmp_path):
    devices = manifests.gpus(8, taints=[manifests.taint("example.com/reserved")], tainted=3)
    objects = [manifests.device_class(extendedResourceName="example.com/gpu")]
    with Server(
        tmp_path, config={"nodeGroups": [manifests.group(devices=devices)]}, objects=objects
    ) as server:
        assert server.template().node.allocatable["example.com/gpu"].value == 5
