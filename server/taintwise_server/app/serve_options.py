"""What `taintwise serve` was asked for, checked before anything starts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from taintwise_server.app.autoscaler_dir import AutoscalerDirectory, ClientTls
from taintwise_server.app.watched import WatchedCertificate
from taintwise_server.common.errors import InputError
from taintwise_server.common.listeners import Address, KeyPair, Listener, parse_address
from taintwise_server.kube.reflector import Tuning
from taintwise_simulator.objects.duration import Duration

_DEFAULT_ADDRESSES = {"view": "127.0.0.1:8087", "expander": "127.0.0.1:8088"}
_SHORTEST_SECONDS = 1


class ListenerFlags(NamedTuple):
    listen: str | None = None
    cert: str | None = None
    key: str | None = None
    client_ca: str | None = None


class DirectoryFlags(NamedTuple):
    dir: str | None = None
    kubeconfig: str | None = None
    cert: str | None = None
    key: str | None = None
    cacert: str | None = None


@dataclass(frozen=True)
class ServeFlags:
    """As they were typed."""

    main: ListenerFlags
    view: ListenerFlags = field(default_factory=ListenerFlags)
    expander: ListenerFlags = field(default_factory=ListenerFlags)
    engine: ListenerFlags = field(default_factory=ListenerFlags)
    autoscaler: DirectoryFlags = field(default_factory=DirectoryFlags)
    kubeconfig: str | None = None
    metrics_listen: str | None = None
    stale_after: str = "10s"
    watch_timeout: str = "40s"
    no_view: bool = False
    allow_plaintext: bool = False
    dry_run: bool = False


@dataclass(frozen=True)
class ServeOptions:
    main: Listener
    view: Listener | None
    expander: Listener | None
    engine: Listener | None
    metrics: Address | None
    directory: AutoscalerDirectory | None
    tuning: Tuning
    dry_run: bool


def serve_options(flags: ServeFlags) -> ServeOptions:
    """Raises InputError."""
    main = _main(flags)
    directory = _directory(flags, main)
    return ServeOptions(
        main,
        _view(flags, directory),
        _for_autoscaler("expander", flags.expander, directory),
        _engine(flags),
        parse_address("--metrics-listen", flags.metrics_listen) if flags.metrics_listen else None,
        directory,
        _tuning(
            _seconds("--stale-after", flags.stale_after), _seconds("--watch-timeout", flags.watch_timeout)
        ),
        flags.dry_run,
    )


def _main(flags: ServeFlags) -> Listener:
    listen, *tls = flags.main
    if any(tls) and not all(tls):
        raise InputError("give all of --cert, --key and --client-ca: the provider's TLS is always mutual")
    listener = _listener("--", parse_address("--listen", listen or ""), flags.main)
    if _is_exposed(listener) and not flags.allow_plaintext:
        raise InputError(
            f"--listen is {listen!r}: whoever reaches it can order and delete nodes; "
            "add --cert, --key and --client-ca, or listen on loopback, or add --allow-plaintext"
        )
    return listener


def _engine(flags: ServeFlags) -> Listener | None:
    engine = flags.engine
    if not any(engine):
        return None
    if engine.listen is None:
        raise InputError("the --engine- flags are for --engine-listen; add that, or remove them")
    if engine.client_ca and not engine.cert:
        raise InputError("--engine-client-ca needs TLS; add --engine-cert and --engine-key")
    listener = _listener("--engine-", parse_address("--engine-listen", engine.listen), engine)
    if _is_exposed(listener) and not flags.allow_plaintext:
        raise InputError(
            f"--engine-listen is {engine.listen!r}: its answers describe the cluster; "
            "add --engine-cert and --engine-key, or listen on loopback, or add --allow-plaintext"
        )
    return listener


def _view(flags: ServeFlags, directory: AutoscalerDirectory | None) -> Listener | None:
    if flags.no_view and any(flags.view):
        raise InputError("--no-view contradicts the --view- flags; remove one or the other")
    listener = None if flags.no_view else _for_autoscaler("view", flags.view, directory)
    if listener and not listener.address.is_loopback:
        raise InputError(
            f"--view-listen is {flags.view.listen!r}: the view has no authentication, "
            f"so it listens on loopback only; write 127.0.0.1:{listener.address.port}"
        )
    return listener


def _for_autoscaler(
    name: str, flags: ListenerFlags, directory: AutoscalerDirectory | None
) -> Listener | None:
    """A directory for the autoscaler supplies whatever the listener's own flags leave out."""
    if directory is None and not any(flags):
        return None
    if directory is None and not (flags.listen and flags.cert and flags.key):
        raise InputError(
            f"give all of --{name}-listen, --{name}-cert and --{name}-key, or add --autoscaler-dir"
        )
    address = parse_address(f"--{name}-listen", flags.listen or _DEFAULT_ADDRESSES[name])
    listener = _listener(f"--{name}-", address, flags)
    return Listener(address, directory.key_pair) if directory and not listener.key_pair else listener


def _listener(prefix: str, address: Address, flags: ListenerFlags) -> Listener:
    pair = _pair(prefix, flags.cert, flags.key)
    client_ca = Path(flags.client_ca) if flags.client_ca else None
    if pair:
        WatchedCertificate(prefix, pair, client_ca)  # to refuse bad files now, not after the first sync
    return Listener(address, pair, client_ca)


def _pair(prefix: str, cert: str | None, key: str | None) -> KeyPair | None:
    if bool(cert) != bool(key):
        raise InputError(f"give both {prefix}cert and {prefix}key, or neither")
    return KeyPair(Path(cert), Path(key)) if cert and key else None


def _is_exposed(listener: Listener) -> bool:
    return listener.key_pair is None and not listener.address.is_loopback


def _directory(flags: ServeFlags, main: Listener) -> AutoscalerDirectory | None:
    given = flags.autoscaler
    if given.dir:
        client = _client_tls(given, main)
        return AutoscalerDirectory(Path(given.dir).absolute(), given.kubeconfig or flags.kubeconfig, client)
    if stray := [name for name, value in given._asdict().items() if value]:
        raise InputError(
            f"--autoscaler-{stray[0]} is only used to write --autoscaler-dir; add that, or remove it"
        )
    return None


def _client_tls(flags: DirectoryFlags, main: Listener) -> ClientTls | None:
    pair = _pair("--autoscaler-", flags.cert, flags.key)
    if main.key_pair is None or main.client_ca is None:
        if pair or flags.cacert:
            raise InputError(
                "the autoscaler's certificates are for mutual TLS; add --cert, --key and --client-ca"
            )
        return None
    if pair is None:
        raise InputError(
            "with --client-ca the autoscaler needs a certificate from that authority; "
            "name it with --autoscaler-cert and --autoscaler-key"
        )
    client = ClientTls(pair, Path(flags.cacert) if flags.cacert else main.client_ca)
    server = WatchedCertificate("main", main.key_pair, main.client_ca)
    client.check_handshake(server.value.context, main.address.dialable.host)
    return client


def _seconds(flag: str, text: str) -> float:
    try:
        seconds = Duration(text).seconds
    except ValueError as error:
        raise InputError(f"{flag} is {text!r}: {error}") from None
    if seconds < _SHORTEST_SECONDS:
        raise InputError(f"{flag} is {text!r}: too short; write {_SHORTEST_SECONDS}s or more")
    return seconds


def _tuning(grace: float, watch_length: float) -> Tuning:
    """Retries and discovery keep pace with shorter timings."""
    usual = Tuning()
    return Tuning(
        grace=grace,
        silence_margin=grace,
        watch_length=round(watch_length),
        longest_pause=min(usual.longest_pause, grace * usual.longest_pause / usual.grace),
        discovery_interval=min(usual.discovery_interval, watch_length),
    )
