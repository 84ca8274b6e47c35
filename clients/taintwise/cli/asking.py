"""Puts a question to the cluster that the flags name: in this process, or through a running server."""

import asyncio
import dataclasses
import functools
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import click

from taintwise.cli.inputs import BadInput, Inputs, reported, with_inputs
from taintwise.cli.output import FORMATS, Part, Progress, emit, warn, with_output
from taintwise.cli.remote import SERVER_OPTIONS, ServerFlags, ask_server
from taintwise_server.api.questions.catalog import ListNodeGroups, Question, refusing, with_warnings
from taintwise_server.api.questions.what_if import WhatIf, lay_over
from taintwise_server.app.doctor import gatherer
from taintwise_server.app.inspection import open_for_reading
from taintwise_server.cache.files import kept_whole
from taintwise_server.cache.origin import ClusterOrigin, default_kubeconfigs
from taintwise_server.manifests.left_out import LeftOut
from taintwise_server.manifests.objects import read_objects
from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.unknown_keys import in_objects, key_warnings

Answer = TypeVar("Answer", bound=Report)


_HOW_TO_NAME = "give --context, --kubeconfig, --server, -f or --example"
_CONTEXT_OPTION = click.option(
    "--context",
    metavar="NAME",
    help="Use this context of --kubeconfig, $KUBECONFIG or ~/.kube/config. Empty for the current one.",
)


@dataclasses.dataclass(frozen=True)
class Asker:
    inputs: Inputs
    remote: ServerFlags
    output: str = "table"
    context: str | None = None

    @property
    def is_wide(self) -> bool:
        """A table should then leave nothing out."""
        return self.output == "wide"

    def show(
        self,
        question: Question[Answer],
        render: Callable[[Answer], Iterable[Part]],
        names: Callable[[Answer], Iterable[str]],
    ) -> None:
        emit(self.ask(question), self.output, render, names)

    def ask(self, question: Question[Answer]) -> Answer:
        if self.remote.server is None:
            return self.run_here(functools.partial(self._answer, question))
        with reported(), Progress() as progress:
            return ask_server(question, self.remote, self.inputs.files, progress.tell)

    def run_here(self, work: Callable[[ClusterOrigin, WhatIf], Coroutine[Any, Any, Answer]]) -> Answer:
        origin = self._origin()
        if not (origin.is_live or origin.files):
            declared = " but for what the configuration declares" if self.inputs.config else ""
            warn([f"no cluster is named, so this one is empty{declared}; {_HOW_TO_NAME}"])
        with reported(), Progress() as progress:
            left_out = LeftOut()
            objects = read_objects(self.inputs.files if origin.is_live else (), progress.tell, left_out)
            unread = (*left_out.warnings(), *key_warnings(in_objects(objects)))
            what_if = WhatIf(objects, unread, kept_whole(objects, left_out))
            return asyncio.run(work(dataclasses.replace(origin, on_progress=progress.tell), what_if))

    def _origin(self) -> ClusterOrigin:
        """Beside a kubeconfig, the files are no cluster but a what-if."""
        inputs, named = self.inputs, self.inputs.origin()
        if inputs.example and self.context is not None:
            raise BadInput("--example and --context each name a cluster; give only one of them")
        if inputs.kubeconfig is not None:
            return ClusterOrigin(inputs.kubeconfig, context=self.context or "")
        if self.context is None and (named.is_live or named.files or inputs.config):
            return named
        found = default_kubeconfigs()
        if not found and self.context is not None:
            raise BadInput("--context needs a kubeconfig, and there is none in $KUBECONFIG or ~/.kube/config")
        return ClusterOrigin(found or None, context=self.context or "")

    async def _answer(self, question: Question[Answer], origin: ClusterOrigin, what_if: WhatIf) -> Answer:
        async with open_for_reading(self.inputs.config_source(), origin) as (runtime, doubts):
            assumed = [each.obj for each in what_if.objects]
            answer = await question.prepare(runtime.source, gatherer(runtime), assumed)
            cluster = runtime.registry.cluster()
        if origin.on_progress:
            origin.on_progress("Working out the answer")
        if origin.files and not (cluster.snapshot.of(Node) or cluster.groups):
            warn(["the files hold no node; to ask what they would do in your cluster, add --context"])
        with refusing():
            return with_warnings(answer(lay_over(cluster, what_if.objects)), (*doubts, *what_if.warnings))


def with_asker(command: Callable[..., None], formats: Sequence[str] = FORMATS) -> Callable[..., None]:
    """Adds the flags for the output and for the cluster or server. The command gets them as `asker`."""

    @functools.wraps(command)
    def gather(inputs: Inputs, output: str, context: str | None, **arguments: Any) -> None:
        remote = ServerFlags(*(arguments.pop(field.name) for field in dataclasses.fields(ServerFlags)))
        _refuse_idle_flags(inputs, remote, context)
        command(asker=Asker(inputs, remote, output, context), **arguments)

    for option in reversed((_CONTEXT_OPTION, *SERVER_OPTIONS)):
        option(gather)
    return with_output(with_inputs(gather), formats)


def _refuse_idle_flags(inputs: Inputs, remote: ServerFlags, context: str | None) -> None:
    if remote.server is None and (idle := _given(remote)):
        raise BadInput(f"{idle} has no effect without --server; add that, or remove it")
    idle = "--context" if context is not None else _given(dataclasses.replace(inputs, files=()))
    if remote.server is not None and idle:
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
