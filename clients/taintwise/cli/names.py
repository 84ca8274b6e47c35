"""Objects as kubectl's users name and select them."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import click

from taintwise.cli.inputs import BadInput

Command = TypeVar("Command", bound=Callable[..., None])

NODE_KINDS = ("node", "nodes", "no")
POD_KINDS = ("pod", "pods", "po")


def node_names(arguments: Iterable[str]) -> tuple[str, ...]:
    """Each is NAME or node/NAME."""
    return tuple(map(_node_name, arguments))


def _node_name(argument: str) -> str:
    kind, slash, name = argument.rpartition("/")
    if slash and not (name and kind.lower() in NODE_KINDS):
        raise BadInput(f"{argument!r} is not a node; write NAME or node/NAME")
    return name


def as_nodes(names: Iterable[str]) -> list[str]:
    return [f"node/{name}" for name in names if name]


def as_pods(keys: Iterable[str]) -> list[str]:
    """Without their namespaces, as kubectl prints them."""
    return [f"pod/{key.rpartition('/')[2]}" for key in keys]


def with_selector(labelled: str) -> Callable[[Command], Command]:
    text = f"Only {labelled} whose labels match, as in kubectl."
    return click.option("-l", "--selector", default="", metavar="SELECTOR", help=text)


def with_namespace(text: str) -> Callable[[Command], Command]:
    """The command gets `namespace`, which is empty for all of them."""
    one = click.option("-n", "--namespace", default="", metavar="NAME", help=text, callback=_unless_all)
    every = click.option(
        "-A",
        "--all-namespaces",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=lambda context, _, given: context.meta.update(all_namespaces=given),
        help="Look in every namespace, which is the default.",
    )
    return lambda command: one(every(command))


def _unless_all(context: click.Context, _: click.Parameter, namespace: str) -> str:
    return "" if context.meta.get("all_namespaces") else namespace
