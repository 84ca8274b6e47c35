"""The flags that we would write for an autoscaler, in a form that another's can be compared with."""

from pathlib import Path

from taintwise_server.common.listeners import Address
from taintwise_server.config.autoscaler_flags import Wiring, autoscaler_flags
from taintwise_server.config.autoscaler_flags import _as_flags as shared_settings
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.reports.doctor.deployment import parse_flags
from taintwise_simulator.reports.doctor.report import WantedFlag

_DIR, _EXPANDER = Path("DIR"), Address("HOST", 0)


def wanted_flags(settings: Settings, has_view: bool) -> list[WantedFlag]:
    wiring = Wiring(
        _DIR / "cloud-config.yaml", _EXPANDER, _DIR / "tls.crt", _DIR / "kubeconfig" if has_view else None
    )
    written = parse_flags(autoscaler_flags(settings, wiring))
    return [
        *(_wanted(name, value) for name, values in written.items() for value in values),
        *(
            WantedFlag(n, value, is_default=True)
            for n, value in shared_settings(settings).items()
            if n not in written
        ),
    ]


def _wanted(name: str, value: str) -> WantedFlag:
    if value == str(_EXPANDER):
        return WantedFlag(name, "HOST:PORT", any_value=True)
    return WantedFlag(name, value, any_value=Path(value).parent == _DIR)
