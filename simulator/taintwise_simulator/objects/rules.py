"""The two kinds of rule that taint things: DeviceTaintRule and NodeReadinessRule."""

from taintwise_simulator.objects.claims import DeviceSelector
from taintwise_simulator.objects.meta import KubeObject, Model
from taintwise_simulator.objects.selectors import LabelSelector
from taintwise_simulator.objects.taint import Taint


class DeviceTaintSelector(Model, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    # Only Kubernetes 1.33 and 1.34 have these two.
    device_class_name: str | None = None
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceTaintRuleSpec(Model, frozen=True):
    taint: Taint
    device_selector: DeviceTaintSelector | None = None


class DeviceTaintRule(KubeObject, frozen=True, kw_only=True):
    spec: DeviceTaintRuleSpec

    @property
    def pool(self) -> str | None:
        return self.spec.device_selector.pool if self.spec.device_selector else None


class ConditionRequirement(Model, frozen=True):
    type: str
    required_status: str = "True"
    default_status: str = "Unknown"


class NodeReadinessRuleSpec(Model, frozen=True):
    taint: Taint
    conditions: tuple[ConditionRequirement, ...] = ()
    condition_policy: str = "allOf"
    enforcement_mode: str = "continuous"
    node_selector: LabelSelector = LabelSelector()
    dry_run: bool = False


class NodeReadinessRule(KubeObject, frozen=True, kw_only=True):
    spec: NodeReadinessRuleSpec
