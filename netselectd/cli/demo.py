"""`netselectd demo`."""

from statistics import fmean

import click

from netselectd.cli.terminal import table
from netselectd.errors import UserError
from netselectd.lab.demo import Demo, Experience

NOTICEABLE_GAP = 0.2  # shorter ones are the queue of a full link


def _megabits(rate: float) -> str:
    return f"{rate / 1e6:4.1f} Mbit/s"


def _describe(felt: Experience) -> str:
    text = _megabits(felt.goodput)
    if not felt.recovered:
        return f"{text}, still offline"
    return f"{text}, {felt.outage:.1f} s gap" if felt.outage > NOTICEABLE_GAP else text


@click.command()
def command() -> None:
    """Watch the real daemon at work, for about a minute. Needs root.

    It runs in throwaway network namespaces, and leaves this machine's own network alone.
    """
    click.echo("Two identical hosts download all the time. Only one runs netselectd.\n")
    try:
        results = Demo(click.echo).play()
    except TimeoutError as error:
        raise UserError(f"the demo failed: {error}") from None
    rows = [(scene.title, *map(_describe, felt)) for scene, felt in results]
    hosts = zip(*(felt for _, felt in results), strict=True)
    means = (fmean(scene.goodput for scene in host) for host in hosts)
    rows.append(("mean", *map(_megabits, means)))
    click.echo("\n" + "\n".join(table(("", "WITH NETSELECTD", "ROUTE METRICS ALONE"), rows)))
