"""Compares the autoscaler's flags with those that taintwise would write for it."""

from collections.abc import Iterator, Sequence
from functools import partial

from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.reports.doctor.deployment import Autoscaler
from taintwise_simulator.reports.doctor.report import Check, Finding, Severity, WantedFlag
from taintwise_simulator.taints.classifier import TaintClass, TaintClassifier

_finding = partial(Finding, Check.AUTOSCALER_FLAGS)

_REPEATABLE = (
    "balancing-ignore-label",
    "feature-gates",
    "startup-taint",
    "startup-taint-prefix",
    "status-taint",
)
_AT_LEAST = ("leader-elect-lease-duration", "leader-elect-renew-deadline")
_BOOLEANS = {"1": "true", "t": "true", "0": "false", "f": "false"}
_NO_EXPANDER = (Severity.ERROR, "it cannot reach the expander")
_LOSES_LEASE = (Severity.WARNING, "it loses its lease when taintwise restarts")
_HARM = {
    "cloud-provider": (Severity.ERROR, "it does not call taintwise"),
    "cloud-config": (Severity.ERROR, "it cannot reach taintwise"),
    "kubeconfig": (Severity.ERROR, "it bypasses the cluster view"),
    "grpc-expander-url": _NO_EXPANDER,
    "grpc-expander-cert": _NO_EXPANDER,
    "node-info-cache-expire-time": (Severity.ERROR, "it keeps its copy of an old node, taints and all"),
    "force-ds": (Severity.WARNING, "it overestimates the free capacity of new nodes"),
    "balancing-ignore-label": (Severity.WARNING, "it finds no groups alike enough to balance"),
    "enable-dynamic-resource-allocation": (Severity.ERROR, "it ignores claims"),
    "feature-gates": (Severity.ERROR, "it ignores device taints"),
    **dict.fromkeys(_AT_LEAST, _LOSES_LEASE),
}
_DISAGREES = (Severity.WARNING, "it disagrees with taintwise's configuration")
_TAINT_FLAGS = {
    "startup-taint": (TaintClass.STARTUP, "startup"),
    "startup-taint-prefix": (TaintClass.STARTUP, "startupPrefixes"),
    "status-taint": (TaintClass.STATUS, "status"),
}


def compare_flags(autoscaler: Autoscaler, wanted: Sequence[WantedFlag]) -> Iterator[Finding]:
    for flag in wanted:
        values = _values(autoscaler, flag.name)
        if any(_satisfies(value, flag) for value in values):
            continue
        if any("$" in value for value in values):
            message = f"{autoscaler} takes the value of --{flag.name} from a variable"
            yield _finding(Severity.UNCHECKED, f"--{flag.name}", message, f"check that it is {flag.value}")
        elif values or not (flag.is_default or autoscaler.has_hidden_flags):
            yield _difference(autoscaler, flag, values)


def harmful_flags(autoscaler: Autoscaler) -> Iterator[Finding]:
    switches = {"enable-dynamic-resource-allocation": "false", "feature-gates": "DRADeviceTaints=false"}
    for name, off in switches.items():
        if off.lower() in map(_normal, _values(autoscaler, name)):
            message = f"{autoscaler} has --{name}={off}, so {_HARM[name][1]}"
            yield _finding(Severity.ERROR, f"--{name}", message, "set it to true")
    if autoscaler.last("allowed-scheduler-names"):
        message = (
            f"{autoscaler} has --allowed-scheduler-names, which also hides other schedulers' running pods"
        )
        fix = "remove it, and set allowedSchedulerNames in taintwise's configuration"
        yield _finding(Severity.WARNING, "--allowed-scheduler-names", message, fix)
    if "readiness.k8s.io/" in _values(autoscaler, "startup-taint-prefix"):
        message = f"{autoscaler} takes a node that has served, and is tainted again, for a starting node"
        fix = "remove --startup-taint-prefix=readiness.k8s.io/; the view does this job"
        yield _finding(Severity.WARNING, "--startup-taint-prefix", message, fix)


def unshared_taints(autoscaler: Autoscaler, classifier: TaintClassifier) -> Iterator[Finding]:
    for name, (class_, key) in _TAINT_FLAGS.items():
        for value in _values(autoscaler, name):
            if classifier.classify(value) is not class_ and "$" not in value:
                message = f"{autoscaler} has --{name}={value}, but taintwise's configuration lacks that taint"
                fix = f"add {value} to taints.{key} in the configuration"
                yield _finding(Severity.WARNING, f"--{name}", message, fix)


def is_on(autoscaler: Autoscaler, name: str, *, default: bool) -> bool:
    written = autoscaler.last(name)
    return default if written is None else _normal(written) == "true"


def _values(autoscaler: Autoscaler, name: str) -> list[str]:
    """Those that take effect."""
    values = autoscaler.flags.get(name, [])
    if name == "startup-taint":
        return [*values, *autoscaler.flags.get("ignore-taint", ())]
    if name == "feature-gates":
        return [gate.strip() for gates in values for gate in gates.split(",")]
    return values if name in _REPEATABLE else values[-1:]


def _normal(value: str) -> str:
    return _BOOLEANS.get(value.lower(), value.lower())


def _satisfies(value: str, flag: WantedFlag) -> bool:
    if flag.any_value:
        return bool(value)
    if flag.value in ("true", "false"):
        return _normal(value) == flag.value
    try:
        found, wanted = Duration(value).span, Duration(flag.value).span
    except ValueError:
        return sorted(value.split(",")) == sorted(flag.value.split(","))
    return found >= wanted if flag.name in _AT_LEAST else found == wanted


def _difference(autoscaler: Autoscaler, flag: WantedFlag, values: list[str]) -> Finding:
    severity, harm = _HARM.get(flag.name, _DISAGREES)
    wanted = f"--{flag.name}={flag.value}"
    if values and flag.name not in _REPEATABLE:
        message, fix = f"{autoscaler} has --{flag.name}={values[-1]}, so {harm}", f"change it to {wanted}"
    else:
        message, fix = f"{autoscaler} lacks {wanted}, so {harm}", f"add {wanted} to its arguments"
    if flag.any_value:
        fix += ", as `taintwise serve --autoscaler-dir DIR` writes it to DIR/flags"
    elif flag.name not in _HARM:
        fix += ", or make the configuration agree"
    return _finding(severity, f"--{flag.name}", message, fix)
