"""The `taintwise` command."""

import importlib

import click

from taintwise.cli import commands

# Here, so that `--help` need not import the commands, and with them the engine.
SUMMARIES = {
    "completion": "Print a script for shell completion.",
    "devices": "Map free, used and tainted devices.",
    "doctor": "Check the set-up, and name each fix.",
    "drain": "Show whether nodes could be removed.",
    "explain": "Show why a pod waits, or why a node is there.",
    "groups": "List the node groups.",
    "history": "Show what was bought, removed and refused, and why.",
    "init": "Draft a first configuration from the nodes.",
    "place": "Place a gang in a Kueue topology.",
    "plan": "Show where pending pods go, and what to buy.",
    "preview": "Show what a DeviceTaintRule would do.",
    "repairs": "Show the nodes with dead devices, and their repairs.",
    "rule": "Print DeviceTaintRules for the devices of some nodes.",
    "schema": "Print the configuration file's JSON Schema, for editors.",
    "serve": "Serve a Cluster Autoscaler as its provider, expander and cluster view.",
    "template": "Show a group's new node, and its taints.",
}


# kubectl takes these before the command too.
_LEADING_FLAGS = ("--context", "--kubeconfig", "--namespace", "-n")


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = 0
        while end < len(args) and args[end].partition("=")[0] in _LEADING_FLAGS:
            end += 1 if "=" in args[end] else 2
        return super().parse_args(ctx, [*args[end : end + 1], *args[:end], *args[end + 1 :]])

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUMMARIES:
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        command.short_help = SUMMARIES[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(SUMMARIES.items()))


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="taintwise")
def main() -> None:
    """Make a stock Cluster Autoscaler buy, keep and remove the right nodes when devices carry taints."""


def kubectl_plugin() -> None:
    """kubectl runs `kubectl-taintwise` from PATH for `kubectl taintwise`."""
    main(prog_name="kubectl taintwise")
