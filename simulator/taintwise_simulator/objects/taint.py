"""Taints and tolerations. Nodes and devices write them the same way."""

import re

from taintwise_simulator.objects.meta import Model, Time, clamp_field

NO_SCHEDULE = "NoSchedule"
NO_EXECUTE = "NoExecute"
PREFER_NO_SCHEDULE = "PreferNoSchedule"
_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Taint(Model, frozen=True):
    key: str
    value: str = ""
    effect: str = ""
    time_added: Time | None = None

    def __post_init__(self) -> None:
        clamp_field(self, "time_added")

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"

    @property
    def blocks(self) -> bool:
        return self.effect in (NO_SCHEDULE, NO_EXECUTE)


class Toleration(Model, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):  # An API server accepts these only where they are enabled.
            bound, value = _int64(self.value), _int64(taint.value)
            if bound is None or value is None:
                return False
            return value > bound if self.operator == "Gt" else value < bound
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def _int64(text: str) -> int | None:
    return int(text) if _DECIMAL.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


def untolerated(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    """The taints that keep out whoever has these tolerations."""
    return [
        taint
        for taint in taints
        if taint.blocks and not any(toleration.tolerates(taint) for toleration in tolerations)
    ]
