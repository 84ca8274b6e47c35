"""Checks the autoscaler's Deployment: its flags, its release and the order of its expanders."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.cluster.limits import KEY_OF_FLAG
from taintwise_simulator.reports.doctor.deployment import Autoscaler
from taintwise_simulator.reports.doctor.flags import compare_flags, harmful_flags, unshared_taints
from taintwise_simulator.reports.doctor.limits import check_limits
from taintwise_simulator.reports.doctor.report import Check, Facts, Finding, Severity

CHECKS = (Check.AUTOSCALER_FLAGS, Check.AUTOSCALER_VERSION, Check.EXPANDER_ORDER)
# The first release that reads resource.k8s.io/v1, and the first that heeds device taints.
_OLDEST_VIEWER, _OLDEST_WITH_TAINTS = (1, 34), (1, 33)


def check_autoscaler(autoscaler: Autoscaler, cluster: Cluster, facts: Facts) -> Iterator[Finding]:
    settings = cluster.settings
    if autoscaler.release:
        settings = replace(settings, autoscaler_version=_spell(autoscaler.release))
    wanted = [
        f for f in facts.wanted_flags(settings, autoscaler.has_view) if facts.has_config or not f.is_default
    ]
    yield from compare_flags(
        autoscaler, [flag for flag in wanted if flag.name not in ("expander", *KEY_OF_FLAG)]
    )
    yield from harmful_flags(autoscaler)
    if facts.has_config:
        yield from unshared_taints(autoscaler, settings.taints)
        yield from check_limits(autoscaler, settings)
    yield from _set_up(autoscaler, facts)
    yield from _version(autoscaler, cluster, facts)
    yield from _expanders(autoscaler, next(flag.value for flag in wanted if flag.name == "expander"))


def no_autoscaler() -> Iterator[Finding]:
    fix = "name it with --deployment; if it runs elsewhere, check its manifest with -f"
    for check in CHECKS:
        yield Finding(check, Severity.UNCHECKED, "Deployment", "no Deployment runs a cluster-autoscaler", fix)


def _set_up(autoscaler: Autoscaler, facts: Facts) -> Iterator[Finding]:
    def finding(severity: Severity, message: str, fix: str) -> Finding:
        return Finding(Check.AUTOSCALER_FLAGS, severity, str(autoscaler), message, fix)

    if autoscaler.deployment.spec.replicas == 0:
        yield finding(Severity.WARNING, f"{autoscaler} has no replicas", "scale it to 1")
    if not autoscaler.has_view:
        message = f"{autoscaler} does not use the cluster view, so it copies tainted nodes and sees no rules"
        yield finding(
            Severity.WARNING, message, "run `taintwise serve --autoscaler-dir DIR`, and use DIR/flags"
        )
    if autoscaler.has_hidden_flags:
        message = f"{autoscaler} starts through a shell, which may add flags"
        yield finding(
            Severity.UNCHECKED, message, "check that it passes all of DIR/flags, or list them as args"
        )
    if not facts.has_config:
        message = "without taintwise's configuration, the settings that both must share are not compared"
        yield finding(Severity.UNCHECKED, message, "add --config FILE, or ask the server with --server")


def _version(autoscaler: Autoscaler, cluster: Cluster, facts: Facts) -> Iterator[Finding]:
    finding = partial(Finding, Check.AUTOSCALER_VERSION, subject=autoscaler.image)
    release, kubernetes = autoscaler.release, cluster.snapshot.server_version
    if release is None:
        message = f"the image of {autoscaler} does not name its release"
        yield finding(Severity.UNCHECKED, message=message, fix="use a tag such as v1.36.1")
        return
    runs, upgrade = f"{autoscaler} runs {_spell(release)}", f"upgrade it to {_spell(_OLDEST_VIEWER)} or later"
    if release < _OLDEST_WITH_TAINTS:
        yield finding(Severity.ERROR, message=f"{runs}, which ignores device taints", fix=upgrade)
    elif release < _OLDEST_VIEWER and autoscaler.has_view:
        yield finding(Severity.ERROR, message=f"{runs}, which cannot read the cluster view", fix=upgrade)
    fix = f'set autoscalerVersion: "{_spell(release)}" in the configuration'
    if not facts.has_config:
        yield finding(Severity.UNCHECKED, message=f"{runs}, and no configuration was given", fix=fix)
    elif release != cluster.settings.autoscaler_release:
        message = f"{runs}, but taintwise expects {cluster.settings.autoscaler_version}"
        yield finding(Severity.ERROR, message=message, fix=fix)
    if kubernetes and kubernetes[:2] != release:
        message = (
            f"{runs} on Kubernetes {_spell(kubernetes[:2])}, so it simulates another release's scheduler"
        )
        yield finding(
            Severity.WARNING, message=message, fix="run the autoscaler of the cluster's minor release"
        )


def _expanders(autoscaler: Autoscaler, wanted: str) -> Iterator[Finding]:
    finding = partial(Finding, Check.EXPANDER_ORDER, subject="--expander", fix=f"set --expander={wanted}")
    written, ours = autoscaler.last("expander"), wanted.partition(",")[0]
    order = (written or "").split(",")
    if "$" in (written or "") or (written is None and autoscaler.has_hidden_flags):
        yield finding(Severity.UNCHECKED, message=f"the manifest of {autoscaler} does not show its expanders")
    elif ours not in order:
        message = f"{autoscaler} does not ask taintwise's expander, so nothing stops a useless scale-up"
        yield finding(Severity.ERROR, message=message)
    elif order[0] != ours:
        message = f"{autoscaler} asks {order[0]} first, and skips taintwise whenever that leaves one option"
        yield finding(Severity.ERROR, message=message)
    elif len(order) == 1:
        yield finding(
            Severity.WARNING, message=f"{autoscaler} picks a group at random when taintwise is unavailable"
        )


def _spell(release: tuple[int, int]) -> str:
    return f"{release[0]}.{release[1]}"
