"""Compares the autoscaler's cluster-wide limits with those of the configuration."""

from collections.abc import Iterator
from functools import partial

from taintwise_simulator.cluster.limits import AUTOSCALER_DEFAULTS, GPUS, KEY_OF_FLAG, Limit, parse_limit
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.reports.doctor.deployment import Autoscaler
from taintwise_simulator.reports.doctor.report import Check, Finding, Severity

_finding = partial(Finding, Check.AUTOSCALER_FLAGS)


def limits_of(autoscaler: Autoscaler) -> dict[Limit, str]:
    """Those that take effect, each with its flag's value. The last value counts, for each type of GPU."""
    latest = {}
    for flag in KEY_OF_FLAG:
        values = autoscaler.flags.get(flag, [])
        for value in values if flag == GPUS else values[-1:]:
            if limit := parse_limit(flag, value):
                latest[limit.name] = limit, value
    return dict(latest.values())


def check_limits(autoscaler: Autoscaler, settings: Settings) -> Iterator[Finding]:
    from_variables = [f for f in KEY_OF_FLAG if any("$" in value for value in autoscaler.flags.get(f, ()))]
    for flag in from_variables:
        message = f"{autoscaler} takes the value of --{flag} from a variable"
        yield _finding(
            Severity.UNCHECKED, f"--{flag}", message, f"see that limits.{KEY_OF_FLAG[flag]} agrees"
        )
    theirs, ours = limits_of(autoscaler), {limit.name: limit.most for limit in settings.limits.each()}
    for limit, value in theirs.items():
        known = ours.get(limit.name, AUTOSCALER_DEFAULTS.get(limit.flag))
        if known is None or limit.most < known:
            yield _only_theirs(autoscaler, limit, value, settings)
    most = {limit.name: limit.most for limit in theirs}
    for (flag, value), limit in zip(settings.limits.flags(), settings.limits.each(), strict=True):
        is_hidden = flag in from_variables or (autoscaler.has_hidden_flags and limit.name not in most)
        if not is_hidden and (limit.name not in most or most[limit.name] > limit.most):
            message = f"{autoscaler} does not keep to {limit.name}, so the two disagree on how much to order"
            fix = f"give it --{flag}={value}, or make the configuration agree"
            yield _finding(Severity.WARNING, f"--{flag}", message, fix)


def _only_theirs(autoscaler: Autoscaler, limit: Limit, value: str, settings: Settings) -> Finding:
    harm = "can exceed it" if settings.order_ahead else "could exceed it, if it were turned on"
    message = f"only {autoscaler} knows the limit --{limit.flag}={value}, so orderAhead {harm}"
    key, written = f"limits.{KEY_OF_FLAG[limit.flag]}", f'"{value}"' if ":" in value else value
    fix = f"add {written} to {key}" if limit.flag == GPUS else f"set {key} to {written}"
    severity = Severity.ERROR if settings.order_ahead else Severity.WARNING
    return _finding(severity, f"--{limit.flag}", message, f"{fix} in the configuration")
