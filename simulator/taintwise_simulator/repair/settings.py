"""The `repair` keys of the configuration."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta
from msgspec.structs import asdict, replace

from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.meta import Setting
from taintwise_simulator.taints.rules import SourcedTaint

_Count: TypeAlias = Annotated[int, Meta(ge=1, le=2**31 - 1)]
_Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]


class FaultTaint(Setting, frozen=True):
    key: Annotated[str, Meta(pattern=r"^[^*\s]+\*?$")]  # a final * stands for any ending
    values: tuple[str, ...] = ()  # empty: any
    effects: tuple[Literal["NoSchedule", "NoExecute", "None"], ...] = ("NoSchedule", "NoExecute")
    from_rules: bool = True  # False: only if the driver has set it

    def matches(self, sourced: SourcedTaint) -> bool:
        taint = sourced.taint
        # A rule that names no pool would taint the replacement too.
        if sourced.source and (sourced.on_every_node or not self.from_rules):
            return False
        has_key = taint.key.startswith(self.key[:-1]) if self.key.endswith("*") else taint.key == self.key
        return has_key and taint.effect in self.effects and (not self.values or taint.value in self.values)


_DRIVER_KEYS = (
    "gpu.nvidia.com/xid",
    "gpu.nvidia.com/gpu-lost",
    "HealthIssues-*",
    "neuron.aws.com/device-unhealthy",
    "gpu.example.com/unhealthy",
)
# Gaudi's driver writes a rule where others taint their slices.
_FAULTS = (
    *(FaultTaint(key, from_rules=False) for key in _DRIVER_KEYS),
    FaultTaint("gaudi.intel.com/unhealthy"),
)


class RepairOverrides(Setting, frozen=True):
    """Each overrides the key of the same name under `repair`, for one group."""

    enabled: bool | None = None
    dry_run: bool | None = None
    after: Duration | None = None
    faults: tuple[FaultTaint, ...] | None = None
    min_faulty_devices: _Count | None = None
    max_concurrent: _Count | None = None
    max_unhealthy_share: _Share | None = None
    timeout: Duration | None = None
    break_gangs: bool | None = None


class RepairSettings(Setting, frozen=True):
    enabled: bool = False
    dry_run: bool = False
    after: Duration = Duration("10m")
    faults: tuple[FaultTaint, ...] = _FAULTS
    min_faulty_devices: _Count = 1
    max_concurrent: _Count = 1
    max_unhealthy_share: _Share = 0.2
    timeout: Duration = Duration("30m")  # of the wait for a spare, and again of the drain
    break_gangs: bool = False

    @property
    def acts(self) -> bool:
        return self.enabled and not self.dry_run

    def overridden(self, overrides: RepairOverrides) -> "RepairSettings":
        return replace(self, **{key: value for key, value in asdict(overrides).items() if value is not None})
