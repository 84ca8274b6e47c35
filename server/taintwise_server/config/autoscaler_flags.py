"""The autoscaler's command line, for its release and our settings."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from taintwise_server.common.listeners import Address
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.node import GROUP_LABEL
from taintwise_simulator.reports.doctor.deployment import parse_flags
from taintwise_simulator.reports.doctor.report import WantedFlag
from taintwise_simulator.templates.template import TEMPLATE_LABEL

_DIR, _EXPANDER = Path("DIR"), Address("HOST", 0)


@dataclass(frozen=True)
class Wiring:
    """Where the autoscaler finds us."""

    cloud_config: Path
    expander: Address
    expander_certificate: Path
    view_kubeconfig: Path | None


def autoscaler_flags(settings: Settings, wiring: Wiring) -> list[str]:
    limits = (f"--{name}={value}" for name, value in settings.limits.flags())
    return [
        *_connection(wiring),
        *_devices(settings),
        *_taints(settings),
        *_shared_settings(settings),
        *limits,
    ]


def _connection(wiring: Wiring) -> Iterator[str]:
    yield "--cloud-provider=externalgrpc"
    yield f"--cloud-config={wiring.cloud_config}"
    yield "--expander=grpc,least-waste"
    yield f"--grpc-expander-url={wiring.expander}"
    yield f"--grpc-expander-cert={wiring.expander_certificate}"
    # Otherwise it keeps its copy of a node for ten years, taints and all.
    yield "--node-info-cache-expire-time=0s"
    yield from (f"--balancing-ignore-label={label}" for label in (TEMPLATE_LABEL, GROUP_LABEL))
    if wiring.view_kubeconfig:
        yield f"--kubeconfig={wiring.view_kubeconfig}"
        # It copies nodes that are seconds old, before their DaemonSet pods have arrived.
        yield "--force-ds"
        # Its lease is renewed through the redirect, and must outlive a restart of ours.
        yield "--leader-elect-lease-duration=90s"
        yield "--leader-elect-renew-deadline=60s"


def _devices(settings: Settings) -> Iterator[str]:
    if settings.autoscaler_release < (1, 35):
        yield "--enable-dynamic-resource-allocation"
    if (1, 33) <= settings.autoscaler_release < (1, 36):
        yield "--feature-gates=DRADeviceTaints=true"


def _taints(settings: Settings) -> Iterator[str]:
    """Never `readiness.k8s.io/`: it would take a node that has served for starting, or for unready."""
    yield from (f"--startup-taint={key}" for key in settings.taints.startup)
    yield from (f"--status-taint={key}" for key in settings.taints.status)
    if settings.autoscaler_release >= (1, 36):
        yield from (f"--startup-taint-prefix={prefix}" for prefix in settings.taints.startup_prefixes)


def _shared_settings(settings: Settings) -> Iterator[str]:
    """Those that we read as it does. Never `--allowed-scheduler-names`, which also hides running pods."""
    defaults = _as_flags(Settings(autoscaler_version=settings.autoscaler_version))
    yield from (f"--{name}={value}" for name, value in _as_flags(settings).items() if value != defaults[name])


def _as_flags(settings: Settings) -> dict[str, str]:
    drain = settings.drain
    flags = {
        "bypassed-scheduler-names": ",".join(settings.bypassed_scheduler_names),
        "expendable-pods-priority-cutoff": str(settings.expendable_pods_priority_cutoff),
        "new-pod-scale-up-delay": str(settings.new_pod_scale_up_delay),
        "skip-nodes-with-custom-controller-pods": str(drain.skip_nodes_with_custom_controller_pods).lower(),
        "skip-nodes-with-system-pods": str(drain.skip_nodes_with_system_pods).lower(),
        "skip-nodes-with-local-storage": str(drain.skip_nodes_with_local_storage).lower(),
        # Misspelt as in the autoscaler.
        "blocking-system-pod-distruption-timeout": str(drain.blocking_system_pod_disruption_timeout),
        "min-replica-count": str(drain.min_replica_count),
        "max-node-provision-time": str(settings.max_node_provision_time),
    }
    if settings.autoscaler_release >= (1, 35):
        flags["max-node-startup-time"] = str(settings.max_node_startup_time)
    return flags


def wanted_flags(settings: Settings, has_view: bool) -> list[WantedFlag]:
    """The flags that we would write, in a form that another autoscaler's can be compared with."""
    wiring = Wiring(
        _DIR / "cloud-config.yaml", _EXPANDER, _DIR / "tls.crt", _DIR / "kubeconfig" if has_view else None
    )
    written = parse_flags(autoscaler_flags(settings, wiring))
    return [
        *(_wanted(name, value) for name, values in written.items() for value in values),
        *(
            WantedFlag(n, value, is_default=True)
            for n, value in _as_flags(settings).items()
            if n not in written
        ),
    ]


def _wanted(name: str, value: str) -> WantedFlag:
    if value == str(_EXPANDER):
        return WantedFlag(name, "HOST:PORT", any_value=True)
    return WantedFlag(name, value, any_value=Path(value).parent == _DIR)
