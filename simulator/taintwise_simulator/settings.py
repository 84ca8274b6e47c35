"""The part of the configuration that the engine reads."""

import re

from taintwise_simulator.drain_settings import DrainSettings
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.meta import Setting
from taintwise_simulator.taints.classifier import TaintClassifier

RELEASE_FORM = re.compile(r"v?(\d{1,3})\.(\d{1,3})(?:\.\d{1,3})?", re.ASCII)


class Settings(Setting, frozen=True):
    taints: TaintClassifier = TaintClassifier()
    allowed_scheduler_names: tuple[str, ...] = ()
    bypassed_scheduler_names: tuple[str, ...] = ()
    expendable_pods_priority_cutoff: int = -10
    new_pod_scale_up_delay: Duration = Duration("0s")
    autoscaler_version: str = "1.36"
    drain: DrainSettings = DrainSettings()

    @property
    def autoscaler_release(self) -> tuple[int, int]:
        form = RELEASE_FORM.fullmatch(self.autoscaler_version)
        if form is None:
            raise ValueError('not a release; write it in quotes, such as "1.36"')
        return int(form[1]), int(form[2])
