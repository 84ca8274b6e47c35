"""Writes all that the autoscaler needs into one folder."""

import logging
import math
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import yaml

from taintwise_server.app.autoscaler_dir.certificates import ensure_certificate
from taintwise_server.app.autoscaler_dir.client_tls import ClientTls
from taintwise_server.app.autoscaler_dir.files import PRIVATE, PUBLIC, write_file
from taintwise_server.app.autoscaler_dir.kubeconfig import autoscaler_user, holds_secrets, render_kubeconfig
from taintwise_server.app.tls import WatchedCertificate
from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import Address, KeyPair
from taintwise_server.config.autoscaler_flags import Wiring, autoscaler_flags
from taintwise_server.config.schema import Config
from taintwise_server.kube.credentials import Credentials

# For the wait for the group's lock, and for our answer to arrive before the autoscaler gives up.
_TIMEOUT_MARGIN_SECONDS = 10
_log = logging.getLogger(__name__)


class Offered(NamedTuple):
    """A TLS listener that is bound."""

    address: Address
    certificate: WatchedCertificate


@dataclass(frozen=True)
class AutoscalerDirectory:
    path: Path
    # Whose credentials the autoscaler uses. None: its pod's service account.
    kubeconfig: str | None = None
    client: ClientTls | None = None  # for a provider port with mutual TLS

    @property
    def key_pair(self) -> KeyPair:
        return KeyPair(self.path / "tls.crt", self.path / "tls.key")

    def prepare(self, addresses: list[Address], cluster: Credentials | None) -> None:
        hosts = {address.dialable.host for address in addresses}
        # A kubeconfig's server name applies to every host that the client talks to.
        if cluster and cluster.endpoint.tls_server_name:
            hosts.add(cluster.endpoint.tls_server_name)
        ensure_certificate(self.key_pair, hosts)

    def write(
        self,
        settings: Config,
        longest_write: timedelta,
        provider: Address,
        expander: Offered,
        view: Offered | None,
        cluster: Credentials | None,
    ) -> list[str]:
        """Returns the flags."""
        wiring = Wiring(
            self.path / "cloud-config.yaml",
            expander.address.dialable,
            expander.certificate.pair.certificate.absolute(),
            self.path / "kubeconfig" if view else None,
        )
        flags = autoscaler_flags(settings, wiring)
        if odd := next((flag for flag in flags if not flag.isprintable()), None):
            raise InputError(f"the autoscaler's flag {odd!r} holds an invisible character; remove that")
        timeout = math.ceil(longest_write.total_seconds()) + _TIMEOUT_MARGIN_SECONDS
        connection = {"address": str(provider.dialable), "grpc_timeout": f"{timeout}s"}
        connection |= self.client.as_settings() if self.client else {}
        write_file(wiring.cloud_config, yaml.safe_dump(connection).encode())
        if view and wiring.view_kubeconfig:
            self._write_kubeconfig(wiring.view_kubeconfig, view, cluster)
        # Last, so that whoever waits for this file finds the others.
        write_file(self.path / "flags", "".join(f"{flag}\n" for flag in flags).encode())
        return flags

    def _write_kubeconfig(self, path: Path, view: Offered, cluster: Credentials | None) -> None:
        if cluster and cluster.endpoint.proxy_url:
            _log.warning("a proxy-url would also apply to the view; give the autoscaler HTTPS_PROXY instead")
        user = autoscaler_user(self.kubeconfig)
        content = render_kubeconfig(view.address, view.certificate.value.chain, cluster, user)
        write_file(path, content, PRIVATE if holds_secrets(user) else PUBLIC)
