import platform
import signal
import sys

import click

from benchmarks.figures import WrongAnswerError
from benchmarks.generator.cluster import FULL_SIZE, SMALLEST_SIZE
from benchmarks.meters import hardware
from benchmarks.run import ROWS, Run


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.argument("rows", nargs=-1, type=click.Choice(ROWS))
@click.option(
    "--nodes",
    "sizes",
    multiple=True,
    type=click.IntRange(SMALLEST_SIZE, FULL_SIZE),
    default=(FULL_SIZE // 10, FULL_SIZE),
    help="The cluster's size. Repeatable.",
)
@click.option("--seed", default=1)
@click.option("--repeats", default=5, type=click.IntRange(1), help="Each figure is the median of so many.")
@click.option("--real", is_flag=True, help="Load a real API server instead of the replay.")
@click.option("--uneven", is_flag=True, help="Fill the nodes so that hardly two are alike.")
@click.option("--event-seconds", default=60, type=click.IntRange(1), help="How long the pod events last.")
@click.option(
    "--autoscaler-seconds",
    default=60,
    type=click.IntRange(1),
    help="How long the autoscaler gets for one simulation.",
)
def main(
    rows: tuple[str, ...],
    sizes: tuple[int, ...],
    seed: int,
    repeats: int,
    real: bool,
    uneven: bool,
    event_seconds: int,
    autoscaler_seconds: int,
) -> None:
    """Measure the named rows, or all of them. Fails on a wrong answer, and not on a missed target."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the processes it has started end too
    run = Run(rows or ROWS, sizes, seed, repeats, real, uneven, event_seconds, autoscaler_seconds)
    click.echo(f"{hardware()}, Python {platform.python_version()}, seed {seed}, median of {repeats}")
    for row in run.rows:
        if why := run.why_not(row):
            click.echo(f"{row} is not run: {why}")
    try:
        for figure in run.figures():
            click.echo(str(figure))
    except WrongAnswerError as error:
        raise click.ClickException(f"wrong answer: {error}") from None


if __name__ == "__main__":
    main()
