"""The part of the configuration that the engine reads."""

import re

from taintwise_simulator.cluster.drain_settings import DrainSettings
from taintwise_simulator.cluster.limits import Limits
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.meta import Setting
from taintwise_simulator.objects.pod import DEFAULT_SCHEDULER, Pod
from taintwise_simulator.taints.classifier import TaintClassifier

OLDEST_AUTOSCALER = (1, 32)
RELEASE_FORM = re.compile(r"v?(\d{1,3})\.(\d{1,3})(?:\.\d{1,3})?", re.ASCII)


class Provisioning(Setting, frozen=True):
    enabled: bool = False
    timeout: Duration = Duration("30m")
    booking_time: Duration = Duration("10m")


class Settings(Setting, frozen=True):
    taints: TaintClassifier = TaintClassifier()
    allowed_scheduler_names: tuple[str, ...] = ()
    bypassed_scheduler_names: tuple[str, ...] = ()
    expendable_pods_priority_cutoff: int = -10
    new_pod_scale_up_delay: Duration = Duration("0s")
    max_node_provision_time: Duration = Duration("15m")
    max_node_startup_time: Duration = Duration("15m")
    per_machine_attributes: dict[str, tuple[str, ...]] = {}  # by driver
    autoscaler_version: str = "1.36"
    drain: DrainSettings = DrainSettings()
    order_ahead: bool = False
    limits: Limits = Limits()
    provisioning: Provisioning = Provisioning()

    @property
    def autoscaler_release(self) -> tuple[int, int]:
        form = RELEASE_FORM.fullmatch(self.autoscaler_version)
        if form is None:
            raise ValueError('not a release; write it in quotes, such as "1.36"')
        return int(form[1]), int(form[2])

    def check_scheduler_names(self) -> None:
        """Raises FieldError for a bypassed scheduler that is not allowed, as the autoscaler does."""
        allowed = self.allowed_scheduler_names
        for index, name in enumerate(self.bypassed_scheduler_names):
            if allowed and name not in allowed:
                problem = "not among the allowedSchedulerNames; add it there, or remove it here"
                raise FieldError(f"bypassedSchedulerNames[{index}]", name, problem)

    def allows_scheduler_of(self, pod: Pod) -> bool:
        return not self.allowed_scheduler_names or _is_listed(pod, self.allowed_scheduler_names)

    def bypasses_scheduler_of(self, pod: Pod) -> bool:
        return _is_listed(pod, self.bypassed_scheduler_names)

    def is_expendable(self, pod: Pod) -> bool:
        return pod.spec.priority is not None and pod.spec.priority < self.expendable_pods_priority_cutoff


def _is_listed(pod: Pod, names: tuple[str, ...]) -> bool:
    return pod.spec.scheduler_name in names or (not pod.spec.scheduler_name and DEFAULT_SCHEDULER in names)
