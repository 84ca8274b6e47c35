from functools import partial

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.failures import BadInput
from taintwise.cli.output import emit, with_output


@click.command("explain", short_help="Show why a pod waits, and what would unblock it.")
@click.argument("pod")
@click.option("-n", "--namespace", default="", metavar="NAME", help="Needed only if the name is ambiguous.")
@click.option("--all", "in_full", is_flag=True, help="Show every group, however many there are.")
@with_output
@with_asker
def command(pod: str, namespace: str, in_full: bool, output: str, asker: Asker) -> None:
    """Show why POD waits, group by group, and what would unblock it. POD is NAME or NAMESPACE/NAME."""
    from taintwise.cli.views.explain import render
    from taintwise_server.api.questions.catalog import ExplainPod

    prefix, _, name = pod.rpartition("/")
    if prefix in ("pod", "pods"):  # as kubectl prints it
        prefix = ""
    if prefix and namespace not in ("", prefix):
        raise BadInput(f"{pod!r} and --namespace name different namespaces; give only one")
    emit(asker.ask(ExplainPod(name, prefix or namespace)), output, partial(render, in_full=in_full))
