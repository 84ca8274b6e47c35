"""Writes all that the autoscaler needs into one folder."""

import logging
from dataclasses import dataclass
from pathlib import Path

import yaml

from taintwise_server.handover.certificates import ensure_certificate
from taintwise_server.handover.files import PRIVATE, PUBLIC, write_file
from taintwise_server.handover.flags import Wiring, autoscaler_flags
from taintwise_server.handover.kubeconfig import autoscaler_user, holds_secrets, render_kubeconfig
from taintwise_server.kube.credentials import Credentials
from taintwise_server.listeners import Address, KeyPair, Listener
from taintwise_simulator.settings import Settings

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AutoscalerDirectory:
    path: Path
    # Whose credentials the autoscaler uses. None: its pod's service account.
    kubeconfig: str | None = None

    @property
    def key_pair(self) -> KeyPair:
        return KeyPair(self.path / "tls.crt", self.path / "tls.key")

    def prepare(self, listeners: list[Listener], cluster: Credentials | None) -> None:
        hosts = {listener.address.dialable.host for listener in listeners}
        # A kubeconfig's server name applies to every host that the client talks to.
        if cluster and cluster.endpoint.tls_server_name:
            hosts.add(cluster.endpoint.tls_server_name)
        ensure_certificate(self.key_pair, hosts)

    def write(
        self,
        settings: Settings,
        provider: Address,
        expander: Listener,
        view: Listener | None,
        cluster: Credentials | None,
    ) -> None:
        wiring = Wiring(
            self.path / "cloud-config.yaml",
            expander.address.dialable,
            expander.key_pair.certificate.absolute(),
            self.path / "kubeconfig" if view else None,
        )
        write_file(wiring.cloud_config, yaml.safe_dump({"address": str(provider.dialable)}).encode())
        if view and wiring.view_kubeconfig:
            self._write_kubeconfig(wiring.view_kubeconfig, view, cluster)
        # Last, so that whoever waits for this file finds the others.
        write_file(
            self.path / "flags", "".join(f"{flag}\n" for flag in autoscaler_flags(settings, wiring)).encode()
        )

    def _write_kubeconfig(self, path: Path, view: Listener, cluster: Credentials | None) -> None:
        if cluster and cluster.endpoint.proxy_url:
            _log.warning("a proxy-url would also apply to the view; give the autoscaler HTTPS_PROXY instead")
        user = autoscaler_user(self.kubeconfig)
        content = render_kubeconfig(view.address, view.key_pair.certificate.read_bytes(), cluster, user)
        write_file(path, content, PRIVATE if holds_secrets(user) else PUBLIC)
