"""What `taintwise serve` was asked to listen on, checked before anything starts."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from taintwise_server.errors import InputError
from taintwise_server.handover.directory import AutoscalerDirectory
from taintwise_server.listeners import Address, KeyPair, Listener, parse_address

_DEFAULT_ADDRESSES = {"view": "127.0.0.1:8087", "expander": "127.0.0.1:8088"}


class ListenerFlags(NamedTuple):
    listen: str | None = None
    cert: str | None = None
    key: str | None = None


@dataclass(frozen=True)
class ServeOptions:
    listen: Address
    view: Listener | None = None
    expander: Listener | None = None
    directory: AutoscalerDirectory | None = None
    dry_run: bool = False


def serve_options(
    listen: str,
    view: ListenerFlags,
    expander: ListenerFlags,
    directory: AutoscalerDirectory | None,
    *,
    no_view: bool,
) -> ServeOptions:
    """Raises InputError. A directory for the autoscaler supplies whatever a listener's own flags leave out."""
    if no_view and any(view):
        raise InputError("--no-view contradicts the --view- flags; remove one or the other")
    view_listener = None if no_view else _listener("view", view, directory)
    if view_listener and not view_listener.address.is_loopback:
        raise InputError(
            f"--view-listen is {view.listen!r}: the view answers whoever asks, "
            f"so it listens on loopback only; write 127.0.0.1:{view_listener.address.port}"
        )
    return ServeOptions(
        parse_address("--listen", listen),
        view_listener,
        _listener("expander", expander, directory),
        directory,
    )


def _listener(name: str, flags: ListenerFlags, directory: AutoscalerDirectory | None) -> Listener | None:
    if directory is None and not any(flags):
        return None
    if directory is None and not all(flags):
        raise InputError(
            f"give all of --{name}-listen, --{name}-cert and --{name}-key, or add --autoscaler-dir"
        )
    address = parse_address(f"--{name}-listen", flags.listen or _DEFAULT_ADDRESSES[name])
    if flags.cert and flags.key:
        pair = KeyPair(Path(flags.cert), Path(flags.key))
        pair.server_context()
        return Listener(address, pair)
    if flags.cert or flags.key or directory is None:
        raise InputError(f"give both --{name}-cert and --{name}-key, or neither")
    return Listener(address, directory.key_pair)
