"""The keys of the configuration file."""

from typing import Annotated, Literal

from msgspec import Meta

from taintwise_server.config.backends import BackendConfig, SimulatedConfig
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.meta import Manifest, Setting
from taintwise_simulator.repair.settings import RepairOverrides, RepairSettings
from taintwise_simulator.templates.gpus import Gpus

# Sizes travel as int32.
Size = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Share = Annotated[float, Meta(ge=0, le=1)]


class BrakeConfig(Setting, frozen=True):
    failures: Size = 3  # 0 turns the brake off
    usable_within: Duration = Duration("30m")
    pause: Duration = Duration("10m")
    max_pause: Duration = Duration("4h")


class GroupOptions(Setting, frozen=True):
    """Each overrides the autoscaler's flag of the same name, for one group."""

    scale_down_utilization_threshold: Share | None = None
    scale_down_gpu_utilization_threshold: Share | None = None
    scale_down_unneeded_time: Duration | None = None
    scale_down_unready_time: Duration | None = None
    max_node_provision_time: Duration | None = None
    max_node_startup_time: Duration | None = None
    zero_or_max_node_scaling: bool | None = None
    allow_non_atomic_scale_up_to_max: bool | None = None
    ignore_daemon_sets_utilization: bool | None = None


class BootTaint(Setting, frozen=True):
    key: str
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"


class SimulatedCsiDriver(Setting, frozen=True):
    name: str
    topology: dict[str, str] = {}  # the labels that it gives each Node


class SimulatedMachines(Setting, frozen=True):
    initial_size: Size = 0
    boot_time: Duration = Duration("4s")
    startup_time: Duration = Duration("0s")
    driver_time: Duration = Duration("0s")
    absent_drivers: tuple[str, ...] = ()
    plugin_time: Duration = Duration("0s")
    absent_resources: tuple[str, ...] = ()
    label_time: Duration = Duration("0s")
    late_labels: tuple[str, ...] = ()
    boot_taints: tuple[BootTaint, ...] = ()
    never_joins: bool = False
    out_of_stock: bool = False
    csi_drivers: tuple[SimulatedCsiDriver, ...] = ()


class GroupConfig(Setting, frozen=True):
    id: Annotated[str, Meta(min_length=1)]
    min_size: Size | None = None
    max_size: Size | None = None
    hourly_price: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    priority: Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)] = 0  # higher is tried first, before price
    options: GroupOptions = GroupOptions()
    repair: RepairOverrides = RepairOverrides()
    # These two give a group its Nodes where no real back end does.
    node_selector: dict[str, str] = {}
    node_names: tuple[str, ...] = ()
    node: Manifest | None = None
    resource_slices: tuple[Manifest, ...] = ()
    simulated: SimulatedMachines = SimulatedMachines()
    gpus: Gpus | None = None


class Config(Settings, frozen=True):
    backend: BackendConfig = SimulatedConfig()
    brake: BrakeConfig = BrakeConfig()
    repair: RepairSettings = RepairSettings()
    state_namespace: str = ""  # empty: the pod's own, or else kube-system
    gpu_label: str | None = None  # None: the back end's
    node_groups: tuple[GroupConfig, ...] = ()

    @property
    def repairs_any(self) -> bool:
        return self.repair.enabled or any(entry.repair.enabled for entry in self.node_groups)

    def repair_of(self, group_id: str) -> RepairSettings:
        own = (self.repair.overridden(entry.repair) for entry in self.node_groups if entry.id == group_id)
        return next(own, self.repair)
