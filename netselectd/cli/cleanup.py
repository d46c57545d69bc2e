"""`netselectd cleanup`."""

import asyncio
from pathlib import Path

import click

from netselectd.cli.options import config_option, runtime_dir
from netselectd.errors import UserError
from netselectd.handover import take_pin
from netselectd.host.surroundings import restore_dns
from netselectd.kernel.cleanup import cleanup
from netselectd.kernel.lock import lock
from netselectd.toml_file import DEFAULT_RUNTIME_DIR


@click.command()
@config_option
def command(config_path: Path | None) -> None:
    """Undo all that a daemon, dead or stopped, left in the kernel."""
    try:
        directory = runtime_dir(config_path)
    except UserError as error:  # a broken file must not keep the host from being restored
        directory = Path(DEFAULT_RUNTIME_DIR)
        click.echo(f"netselectd: looking in {directory}, because of {error}", err=True)
    with lock(directory):
        asyncio.run(_restore(directory))


async def _restore(directory: Path) -> None:
    take_pin(directory)
    await cleanup(directory)
    await restore_dns(directory)
