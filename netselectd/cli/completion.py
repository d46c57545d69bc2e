"""`netselectd completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the completion script for a shell. It completes link names too.

    \b
    In ~/.bashrc:  eval "$(netselectd completion bash)"
    """
    completer = _SHELLS[shell](ctx.find_root().command, {}, "netselectd", "_NETSELECTD_COMPLETE")
    click.echo(completer.source())
