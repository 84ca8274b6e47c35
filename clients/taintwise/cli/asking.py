"""Puts a question to the cluster that the flags name: in this process, or through a running server."""

import asyncio
import dataclasses
import functools
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import click
from rich.console import RenderableType

from taintwise.cli.inputs import BadInput, Inputs, reported, with_inputs
from taintwise.cli.output import Progress, emit, warn, with_output
from taintwise.cli.remote import SERVER_OPTIONS, ServerFlags, ask_server
from taintwise_server.api.questions.catalog import ListNodeGroups, Question
from taintwise_server.app.doctor import gather_facts
from taintwise_server.app.runtime import open_runtime
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_simulator.objects.meta import Report

Answer = TypeVar("Answer", bound=Report)


@dataclasses.dataclass(frozen=True)
class Asker:
    inputs: Inputs
    remote: ServerFlags
    output: str = "table"

    def show(self, question: Question[Answer], render: Callable[[Answer], Iterable[RenderableType]]) -> None:
        emit(self.ask(question), self.output, render)

    def ask(self, question: Question[Answer]) -> Answer:
        if self.remote.server is None:
            return self.run_here(functools.partial(self._answer, question))
        with reported(), Progress() as progress:
            return ask_server(question, self.remote, self.inputs.files, progress.tell)

    def run_here(self, work: Callable[[ClusterOrigin], Coroutine[Any, Any, Answer]]) -> Answer:
        origin = self.inputs.origin()
        if not (origin.is_live or origin.files or self.inputs.config):
            warn(["no cluster is named, so this one is empty; give --kubeconfig, --server, -f or --example"])
        with reported(), Progress() as progress:
            return asyncio.run(work(dataclasses.replace(origin, on_progress=progress.tell)))

    async def _answer(self, question: Question[Answer], origin: ClusterOrigin) -> Answer:
        async with open_runtime(self.inputs.config_source().load(), origin, serving=False) as runtime:
            answer = await question.prepare(runtime.source, functools.partial(gather_facts, runtime))
            cluster = runtime.registry.cluster()
        if origin.on_progress:
            origin.on_progress("Working out the answer")
        return answer(cluster)


def with_asker(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags for the output and for the cluster or server. The command gets them as `asker`."""

    @functools.wraps(command)
    def gather(inputs: Inputs, output: str, **arguments: Any) -> None:
        remote = ServerFlags(*(arguments.pop(field.name) for field in dataclasses.fields(ServerFlags)))
        _refuse_idle_flags(inputs, remote)
        command(asker=Asker(inputs, remote, output), **arguments)

    for option in reversed(SERVER_OPTIONS):
        option(gather)
    return with_output(with_inputs(gather))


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


def group_ids(context: click.Context, _: click.Parameter, incomplete: str) -> list[str]:
    """For shell completion. It never reads a cluster: that could take long, or swallow standard input."""

    given = context.params
    inputs = Inputs(given.get("config"), example=bool(given.get("example")))
    remote = ServerFlags(*(given[field.name] for field in dataclasses.fields(ServerFlags)))
    ids: list[str] = []
    with suppress(click.ClickException), reported():
        if remote.server:
            listed = Asker(inputs, dataclasses.replace(remote, server_timeout=2)).ask(ListNodeGroups())
            ids = [group.id for group in listed.node_groups]
        else:
            ids = [group.id for group in inputs.config_source().load().node_groups]
    return [id_ for id_ in ids if id_.startswith(incomplete) and id_.isprintable()]
