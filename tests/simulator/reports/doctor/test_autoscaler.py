import pytest

from tests.clients.cli.running import run, saved
from tests.simulator.reports.doctor.set_ups import IMAGE, assert_says, autoscaler, findings, good_flags
from tests.support.manifests import workload

CHECKS = ("AUTOSCALER_FLAGS", "AUTOSCALER_VERSION", "EXPANDER_ORDER")
SHARED = {
    "taints": {"startup": ["a"], "status": ["b"], "startupPrefixes": ["c/"]},
    "newPodScaleUpDelay": "1m",
}
SHELL = {"command": ["sh", "-c"], "image": "example.com/tools:v1.36.0"}
CASES = {
    "good": (autoscaler(), []),
    "other spellings": (autoscaler("--node_info_cache_expire_time", "0m", "--force-ds=1", "--v=4"), []),
    "a longer lease": (autoscaler("--leader-elect-lease-duration=2m"), []),
    "a shorter lease": (autoscaler("--leader-elect-lease-duration=15s"), ["WARNING change it to --leader"]),
    "the last value counts": (autoscaler("--cloud-provider=aws"), ["ERROR does not call taintwise"]),
    "a variable": (autoscaler("--force-ds=$(FORCE)"), ["UNCHECKED from a variable"]),
    "claims off": (autoscaler("--enable-dynamic-resource-allocation=false"), ["ERROR ignores claims"]),
    "taints off": (
        autoscaler("--feature-gates=A=true,DRADeviceTaints=false"),
        ["ERROR ignores device taints"],
    ),
    "hidden pods": (autoscaler("--allowed-scheduler-names=a"), ["WARNING hides other schedulers"]),
    "readiness": (autoscaler("--startup-taint-prefix=readiness.k8s.io/"), ["WARNING has served"]),
    "a taint that we lack": (autoscaler("--ignore-taint=x"), ["WARNING add x to taints.startup"]),
    "a setting that we lack": (autoscaler("--expendable-pods-priority-cutoff", "-5"), ["WARNING cutoff=-5"]),
    "no view": (autoscaler(without="--kubeconfig", serve=None), ["WARNING does not use the cluster view"]),
    "no expander": (autoscaler("--expander=least-waste"), ["ERROR does not ask taintwise's expander"]),
    "our expander last": (autoscaler("--expander=priority,grpc"), ["ERROR asks priority first"]),
    "our expander alone": (autoscaler("--expander=grpc"), ["WARNING at random"]),
    "another fallback": (autoscaler("--expander=grpc,priority"), []),
    "no release": (autoscaler(tag="latest"), ["UNCHECKED does not name its release"]),
    "a port and a digest": (autoscaler(image=f"mirror:5000/{IMAGE}:v1.36.0-eks.1@sha256:1234"), []),
    "another release": (autoscaler(tag="v1.35.0"), ["ERROR DRADeviceTaints=true", 'ERROR Version: "1.35"']),
    "a script": (autoscaler(args=[f"exec /cluster-autoscaler \\\n {' '.join(good_flags())}"], **SHELL), []),
    "flags from a file": (
        autoscaler(args=["exec /cluster-autoscaler $(cat /run/t/flags)"], **SHELL),
        ["UNCHECKED through a shell", "UNCHECKED does not show its expanders"],
    ),
    "only a namesake": (workload("Deployment", "cluster-autoscaler"), ["UNCHECKED no Deployment runs"] * 3),
}


@pytest.fixture
def check(tmp_path):
    def check(*objects, flags=(), **config):
        return findings(CHECKS, "--config", saved(tmp_path / "c.json", config), *flags, objects=objects)

    return check


@pytest.mark.parametrize("case", CASES)
def test_deployments(check, case):
    deployment, expected = CASES[case]

    assert_says(check(deployment), *expected)


@pytest.mark.parametrize("release", ["1.34", "1.35", "1.36"])
def test_each_flag_that_we_write_is_missed_and_the_fix_names_it(check, release):
    config = SHARED | {"autoscalerVersion": release}
    good = {"flags": good_flags(**config), "tag": f"v{release}.1"}

    assert check(autoscaler(**good), **config) == []
    for flag in good["flags"]:
        (found,) = check(autoscaler(without=flag, **good), **config)
        assert f"{flag.partition('=')[0]}=" in found.partition("; ")[2]


@pytest.mark.parametrize(("release", "harm"), [("1.32", "ignores device taints"), ("1.33", "cannot read")])
def test_old_releases(check, release, harm):
    old = autoscaler(tag=f"v{release}.0", flags=good_flags(autoscalerVersion=release))

    assert_says(check(old, autoscalerVersion=release), f"ERROR {harm}")


def test_another_providers_autoscaler_is_checked_only_if_named_or_alone(check):
    other = autoscaler("--cloud-provider=aws", name="other", serve=None)

    assert check(autoscaler(), other) == []
    assert check(autoscaler(), other, flags=["--deployment", "default/other"]) == check(other) != []


def test_without_a_configuration_nothing_is_blamed_on_its_defaults():
    found = findings(CHECKS, objects=[autoscaler(flags=good_flags(**SHARED))])

    assert_says(found, "UNCHECKED add --config", "UNCHECKED no configuration")


@pytest.mark.parametrize(
    ("added", "flags", "status"),
    [
        ("--expander=random", [], 0),
        ("--expander=random", ["--fail-on", "error"], 3),
        ("--expander=grpc", ["--fail-on", "error"], 0),
        ("--expander=grpc", ["--fail-on", "warning"], 3),
        ("--v=1", ["--fail-on", "unchecked"], 3),
        ("--v=1", ["--deployment", "absent"], 2),
    ],
)
def test_exit_status(tmp_path, added, flags, status):
    assert (
        run("doctor", "--example", "-f", saved(tmp_path / "d.json", autoscaler(added)), *flags).exit_code
        == status
    )
