"""The flags that every command shares, and how a command ends when its input is bad."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

import click

from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.common.errors import ClusterError, InputError, Refused, printable
from taintwise_server.config import example
from taintwise_server.config.loader import ConfigSource
from taintwise_simulator.taints.classifier import TaintClassifier


class BadInput(click.ClickException):
    exit_code = 2


@contextmanager
def reported() -> Iterator[None]:
    """Bad input exits 2, and a cluster that cannot be read exits 1, each with a message and no traceback."""
    try:
        yield
    except (InputError, Refused) as error:
        raise BadInput(printable(str(error))) from None
    except ClusterError as error:
        raise click.ClickException(printable(str(error))) from None


# Only so that shells complete it. Whoever reads the file says what is wrong with it.
FILE = click.Path(readable=False, allow_dash=True)

_OPTIONS = (
    click.option("--config", type=FILE, metavar="FILE", help="The configuration file."),
    click.option("--kubeconfig", type=FILE, metavar="FILE", help="Use the cluster of this kubeconfig."),
    click.option(
        "-f",
        "--filename",
        "files",
        multiple=True,
        type=FILE,
        metavar="FILE|DIR|-",
        help="Load a cluster from files, or assume their objects in a cluster that is named.",
    ),
    click.option("--example", is_flag=True, help="Use the built-in example cluster and configuration."),
    click.option(
        "--startup-taint",
        "--ignore-taint",
        "startup",
        multiple=True,
        metavar="KEY",
        help="A taint that is lifted once a node has started.",
    ),
    click.option(
        "--startup-taint-prefix",
        "startup_prefixes",
        multiple=True,
        metavar="PREFIX",
        help="A key prefix of startup taints.",
    ),
    click.option(
        "--status-taint",
        "status",
        multiple=True,
        metavar="KEY",
        help="A taint that a new node does not have.",
    ),
    click.option(
        "--status-taint-prefix",
        "status_prefixes",
        multiple=True,
        metavar="PREFIX",
        help="A key prefix of status taints.",
    ),
    click.option(
        "--allowed-scheduler-names",
        multiple=True,
        metavar="A,B",
        help="Scale up only for these schedulers' pods.",
    ),
    click.option(
        "--bypassed-scheduler-names",
        multiple=True,
        metavar="A,B",
        help="Count these schedulers' pods before they are marked unschedulable.",
    ),
)


@dataclass(frozen=True)
class Inputs:
    config: str | None = None
    kubeconfig: str | None = None
    files: tuple[str, ...] = ()
    example: bool = False
    startup: tuple[str, ...] = ()
    startup_prefixes: tuple[str, ...] = ()
    status: tuple[str, ...] = ()
    status_prefixes: tuple[str, ...] = ()
    allowed_scheduler_names: tuple[str, ...] = ()
    bypassed_scheduler_names: tuple[str, ...] = ()

    def config_source(self) -> ConfigSource:
        return ConfigSource(
            self.config or (example.CONFIG if self.example else None),
            TaintClassifier(self.startup, self.startup_prefixes, self.status, self.status_prefixes),
            _split(self.allowed_scheduler_names),
            _split(self.bypassed_scheduler_names),
        )

    def origin(self) -> ClusterOrigin:
        if self.example and self.kubeconfig:
            raise BadInput("--example and --kubeconfig each name a cluster; give only one of them")
        return ClusterOrigin(self.kubeconfig, (example.CLUSTER, *self.files) if self.example else self.files)


def with_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the shared flags to a command, which gets them as `inputs`."""

    @functools.wraps(command)
    def gather(**arguments: Any) -> None:
        command(inputs=Inputs(*(arguments.pop(field.name) for field in fields(Inputs))), **arguments)

    for option in reversed(_OPTIONS):
        option(gather)
    return gather


def _split(lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for names in lists for name in names.split(",") if name)
