"""Taints and tolerations. Nodes and devices write them the same way."""

from taintwise_simulator.objects.meta import Model, Time, clamp_field

NO_SCHEDULE = "NoSchedule"
NO_EXECUTE = "NoExecute"
PREFER_NO_SCHEDULE = "PreferNoSchedule"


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
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def untolerated(taints: tuple[Taint, ...], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    """The taints that keep out whoever has these tolerations."""
    return [
        taint
        for taint in taints
        if taint.blocks and not any(toleration.tolerates(taint) for toleration in tolerations)
    ]
