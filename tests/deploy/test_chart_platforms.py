"""What GKE, OpenShift and a proxy need of the chart, and text that must not reach the autoscaler's flags."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from taintwise_server.app.autoscaler_dir import AutoscalerDirectory, TlsListener
from taintwise_server.backends.backend import Backend
from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import Address
from taintwise_server.config.loader import ConfigSource
from taintwise_server.config.schema import Config
from tests.deploy.chart import MINIMAL, Release, helm_template

RESTRICTED = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
IDS = ("runAsUser", "runAsGroup", "fsGroup")
LISTS = [
    "startup",
    "startupPrefixes",
    "status",
    "statusPrefixes",
    "allowedSchedulerNames",
    "bypassedSchedulerNames",
]


def test_a_quota_covers_the_critical_class_outside_kube_system():
    [term] = Release().one("ResourceQuota")["spec"]["scopeSelector"]["matchExpressions"]

    assert term == {"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]}
    for values in (
        {"namespace": "kube-system"},
        {"priorityClassName": "ours"},
        {"resourceQuota": {"create": False}},
    ):
        assert not Release(**values).all("ResourceQuota")


def test_the_ids_can_be_removed():
    assert Release().pod["spec"]["securityContext"] == RESTRICTED | dict.fromkeys(IDS, 65532)
    assert Release(podSecurityContext=dict.fromkeys(IDS)).pod["spec"]["securityContext"] == RESTRICTED


def test_the_autoscaler_takes_an_environment():
    proxy = [{"name": "HTTPS_PROXY", "value": "http://proxy.example.com:3128"}]
    release = Release(autoscaler={"extraEnv": proxy})

    assert (release.autoscaler["env"], release.sidecar["env"]) == (proxy, [])


def config_with(key, text):
    return {key: [text]} if key.endswith("Names") else {"taints": {key: [text]}}


@pytest.mark.parametrize("key", LISTS)
@pytest.mark.parametrize("odd", ["\n", "\r", "\0", "\x1b", "\x85", "\u2028", "\u200b"])
def test_the_server_refuses_an_invisible_character(tmp_path, key, odd):
    (tmp_path / "c").write_text(json.dumps(config_with(key, f"a{odd}--scale-down-enabled=false")))

    with pytest.raises(InputError, match=rf"{key}\[0\] is .*invisible"):
        ConfigSource(str(tmp_path / "c")).load()


def test_so_it_does_in_a_flag_of_its_own_and_a_comma_where_the_autoscaler_would_split():
    with pytest.raises(InputError, match="invisible"):
        ConfigSource(allowed_scheduler_names=("a\nb",)).load()
    with pytest.raises(InputError, match="comma"):
        ConfigSource(bypassed_scheduler_names=("a,b",)).load()


def test_nor_does_a_folders_name_add_a_line(tmp_path):
    here = Address("127.0.0.1", 1)
    certificate = SimpleNamespace(pair=SimpleNamespace(certificate=Path("tls.crt")))

    with pytest.raises(InputError, match="invisible"):
        AutoscalerDirectory(tmp_path / "a\nb").write(
            Config(), Backend.longest_write, here, TlsListener(here, certificate), None, None
        )


@pytest.mark.parametrize(("key", "text"), [*((key, "a\n--b") for key in LISTS), ("startup", "$(HOME)")])
def test_the_chart_refuses_it_before_anything_is_installed(key, text):
    done = helm_template(MINIMAL | {"config": MINIMAL["config"] | config_with(key, text)})

    assert done.returncode != 0
    assert f"{key} has {json.dumps(text)}" in done.stderr
