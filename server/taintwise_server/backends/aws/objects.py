"""The parts of AWS's replies that we read."""

import re
from datetime import datetime
from typing import Any

from msgspec import Struct, field

_INSTANCE_ID = re.compile(r"\bi-[0-9a-f]+\b")
_FINISHED = ("Successful", "Failed", "Cancelled")


class Shape(Struct, frozen=True, rename="pascal"):
    pass


class Tag(Shape, frozen=True):
    key: str
    value: str = ""


class LaunchTemplate(Shape, frozen=True):
    launch_template_id: str = ""
    launch_template_name: str = ""
    version: str = ""


class Override(Shape, frozen=True):
    instance_type: str = ""
    weighted_capacity: str = ""
    launch_template_specification: LaunchTemplate | None = None
    instance_requirements: dict[str, Any] | None = None


class MixedTemplate(Shape, frozen=True):
    launch_template_specification: LaunchTemplate | None = None
    overrides: tuple[Override, ...] = ()


class MixedInstancesPolicy(Shape, frozen=True):
    launch_template: MixedTemplate = MixedTemplate()


class SuspendedProcess(Shape, frozen=True):
    process_name: str = ""


class AsgInstance(Shape, frozen=True):
    instance_id: str
    availability_zone: str = ""
    lifecycle_state: str = ""
    protected_from_scale_in: bool = False

    @property
    def provider_id(self) -> str:
        return f"aws:///{self.availability_zone}/{self.instance_id}"

    @property
    def is_in_service(self) -> bool:
        return self.lifecycle_state == "InService"

    @property
    def is_terminating(self) -> bool:
        return self.lifecycle_state.startswith("Terminat")

    @property
    def is_set_aside(self) -> bool:
        """It lives on, but the desired capacity does not count it, so it is not ours to delete."""
        return self.lifecycle_state.startswith(("Warmed", "Standby", "EnteringStandby", "Detach"))


class Asg(Shape, frozen=True):
    name: str = field(name="AutoScalingGroupName")
    min_size: int
    max_size: int
    desired_capacity: int
    arn: str = field(default="", name="AutoScalingGroupARN")
    desired_capacity_type: str = "units"
    status: str = ""  # only while it is being deleted
    availability_zones: tuple[str, ...] = ()
    instances: tuple[AsgInstance, ...] = ()
    tag_list: tuple[Tag, ...] = field(default=(), name="Tags")
    launch_configuration_name: str = ""
    launch_template: LaunchTemplate | None = None
    mixed_instances_policy: MixedInstancesPolicy = MixedInstancesPolicy()
    suspended_processes: tuple[SuspendedProcess, ...] = ()
    new_instances_protected_from_scale_in: bool = False
    warm_pool_configuration: dict[str, Any] | None = None

    @property
    def tags(self) -> dict[str, str]:
        return {tag.key: tag.value for tag in sorted(self.tag_list, key=lambda tag: tag.key)}

    @property
    def overrides(self) -> tuple[Override, ...]:
        return self.mixed_instances_policy.launch_template.overrides

    @property
    def is_weighted(self) -> bool:
        """Its desired capacity is then no number of instances."""
        weights = {override.weighted_capacity for override in self.overrides}
        return self.desired_capacity_type != "units" or not weights <= {"", "1"}

    def suspends(self, process: str) -> bool:
        return any(each.process_name == process for each in self.suspended_processes)


class Activity(Shape, frozen=True):
    start_time: datetime
    status_code: str = ""
    status_message: str = ""
    description: str = ""

    @property
    def is_launch(self) -> bool:
        return self.description.startswith("Launching") and "into warm pool" not in self.description

    @property
    def is_termination(self) -> bool:
        return self.description.startswith("Terminating") and not self.has_failed

    @property
    def has_failed(self) -> bool:
        return self.status_code in ("Failed", "Cancelled")

    @property
    def has_finished(self) -> bool:
        return self.status_code in _FINISHED

    @property
    def instance_id(self) -> str:
        """Only the prose has it."""
        found = _INSTANCE_ID.search(self.description)
        return found[0] if found else ""
