"""Puts a question to the cluster that the flags name: in this process, or through a running server."""

import dataclasses
import functools
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import click

from taintwise.cli.failures import BadInput, reported
from taintwise.cli.inputs import FILE, Inputs, with_inputs
from taintwise.cli.output import warn
from taintwise.cli.progress import Progress

if TYPE_CHECKING:
    from taintwise_server.api.questions.question import Question
    from taintwise_server.cache.origin import ClusterOrigin
    from taintwise_simulator.objects.meta import Report

Answer = TypeVar("Answer", bound="Report")

_SERVER_OPTIONS = (
    click.option(
        "--server", metavar="HOST:PORT", help="Ask a running server. -f then adds objects: what if?"
    ),
    click.option("--server-tls", is_flag=True, help="Use TLS. Each of the next four implies it."),
    click.option("--server-ca", type=FILE, metavar="FILE", help="The authority of the server's certificate."),
    click.option("--server-cert", type=FILE, metavar="FILE", help="Your certificate, for mutual TLS."),
    click.option("--server-key", type=FILE, metavar="FILE", help="Its key."),
    click.option("--server-name", metavar="NAME", help="The name in its certificate, if not HOST."),
    click.option(
        "--server-timeout",
        type=click.IntRange(1, 86400),
        metavar="SECONDS",
        help="How long to wait for its answer.  [default: 60]",
    ),
)


@dataclasses.dataclass(frozen=True)
class ServerFlags:
    server: str | None
    server_tls: bool
    server_ca: str | None
    server_cert: str | None
    server_key: str | None
    server_name: str | None
    server_timeout: int | None


@dataclasses.dataclass(frozen=True)
class Asker:
    inputs: Inputs
    remote: ServerFlags

    def ask(self, question: "Question[Answer]") -> Answer:
        if self.remote.server is None:
            return self.run_here(functools.partial(self._answer, question))
        from taintwise.cli.remote import ask_server

        with reported(), Progress() as progress:
            return ask_server(question, self.remote, self.inputs.files, progress.tell)

    def run_here(self, work: Callable[["ClusterOrigin"], Coroutine[Any, Any, Answer]]) -> Answer:
        import asyncio

        origin = self.inputs.origin()
        if not (origin.is_live or origin.files or self.inputs.config):
            warn(["no cluster is named, so this one is empty; give --kubeconfig, --server, -f or --example"])
        with reported(), Progress() as progress:
            return asyncio.run(work(dataclasses.replace(origin, on_progress=progress.tell)))

    async def _answer(self, question: "Question[Answer]", origin: "ClusterOrigin") -> Answer:
        from taintwise_server.app.doctor import gather_facts
        from taintwise_server.app.runtime import open_runtime

        async with open_runtime(self.inputs.config_source().load(), origin, serving=False) as runtime:
            answer = await question.prepare(runtime.source, functools.partial(gather_facts, runtime))
            cluster = runtime.registry.cluster()
        if origin.on_progress:
            origin.on_progress("Working out the answer")
        return answer(cluster)


def with_asker(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags that name a cluster or a server to a command, which gets them as `asker`."""

    @functools.wraps(command)
    def gather(inputs: Inputs, **arguments: Any) -> None:
        remote = ServerFlags(*(arguments.pop(field.name) for field in dataclasses.fields(ServerFlags)))
        _refuse_idle_flags(inputs, remote)
        command(asker=Asker(inputs, remote), **arguments)

    for option in reversed(_SERVER_OPTIONS):
        option(gather)
    return with_inputs(gather)


def _refuse_idle_flags(inputs: Inputs, remote: ServerFlags) -> None:
    if remote.server is None and (idle := _given(remote)):
        raise BadInput(f"{idle} has no effect without --server; add that, or remove it")
    if remote.server is not None and (idle := _given(dataclasses.replace(inputs, files=()))):
        raise BadInput(f"{idle} cannot apply with --server, which has its own cluster and configuration")


def _given(flags: Inputs | ServerFlags) -> str | None:
    """The first that the user gave, as it is spelled."""
    values = dataclasses.asdict(flags)
    parameters = click.get_current_context().command.params
    return next((parameter.opts[0] for parameter in parameters if values.get(parameter.name or "")), None)
