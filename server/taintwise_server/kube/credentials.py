"""An API server's address and our credentials for it, kept fresh."""

import asyncio
import logging
import ssl
from pathlib import Path
from typing import NamedTuple

from taintwise_server.common.clock import monotonic
from taintwise_server.common.errors import InputError
from taintwise_server.kube.login import Endpoint, Login, LoginError, LoginSource, read

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# Every watch meets the same 401 at once, and one run of a plugin should answer them all.
_RENEWAL_PAUSE = 1.0
_RETRY_AFTER_FAILURE = 10.0

log = logging.getLogger(__name__)


class Access(NamedTuple):
    """What one request needs."""

    headers: tuple[tuple[str, str], ...]
    tls: ssl.SSLContext


class Credentials:
    def __init__(
        self, endpoint: Endpoint, logins: LoginSource, impersonation: tuple[tuple[str, str], ...] = ()
    ) -> None:
        self.endpoint = endpoint
        self.server = endpoint.server  # may end in a path prefix, never in a slash
        self.ca_pem: bytes | None = None  # None: the system's authorities, or `endpoint.insecure`
        self._logins, self._impersonation = logins, impersonation
        self._login: Login | None = None
        self._access: Access | None = None
        self._failure: LoginError | None = None
        self._renew_at = self._paused_until = 0.0
        self._lock = asyncio.Lock()

    async def access(self, rejected: Access | None = None) -> Access:
        """Renews the login when it is due, or when it is the `rejected` one. Raises LoginError."""
        async with self._lock:
            now = monotonic()
            was_rejected = rejected is not None and rejected is self._access
            if (was_rejected or now >= self._renew_at) and now >= self._paused_until:
                await self._renew()
            if self._access is None or (self._failure and was_rejected):
                raise LoginError(str(self._failure))
            # After a failed renewal the old login may still be valid, so it is tried.
            return self._access

    async def _renew(self) -> None:
        first = self._access is None
        try:
            login = await self._logins.fetch()
            self._adopt(login, read(self.endpoint.authority))
        except LoginError as error:
            if not first and str(error) != str(self._failure):
                log.warning("cannot renew the credentials for %s: %s", self.server, error)
            self._failure, self._renew_at = error, monotonic() + _RETRY_AFTER_FAILURE
        else:
            self._failure, self._renew_at = None, monotonic() + login.seconds
        if self._failure or not first:
            self._paused_until = monotonic() + _RENEWAL_PAUSE

    def _adopt(self, login: Login, authority: bytes) -> None:
        if login == self._login and (authority or None) == self.ca_pem:
            return
        tls = self.endpoint.tls_context(authority, login)
        authorization = (("Authorization", login.authorization),) if login.authorization else ()
        self._access = Access(authorization + self._impersonation, tls)
        self._login, self.ca_pem = login, authority or None


async def load_credentials(kubeconfig: str | tuple[str, ...] | None, context: str = "") -> Credentials:
    """From one or more kubeconfigs or, with None, the pod's service account. Raises InputError."""
    paths = (kubeconfig,) if isinstance(kubeconfig, str) else kubeconfig
    try:
        credentials = await asyncio.to_thread(_read, paths, context)
        await credentials.access()
    except LoginError as error:
        origin = "the pod's service account" if paths is None else f"kubeconfig {', '.join(paths)}"
        raise InputError(f"cannot use {origin}: {error}") from None
    return credentials


def _read(paths: tuple[str, ...] | None, context: str) -> Credentials:
    # The library takes most of a second to import, which offline commands should not pay.
    from taintwise_server.kube.kubeconfig import read_kubeconfig, read_service_account

    if paths is None:
        return Credentials(*read_service_account(SERVICE_ACCOUNT))
    return Credentials(*read_kubeconfig([Path(path).expanduser() for path in paths], context))
