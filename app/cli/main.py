"""The commands and their options. Each imports its work when it runs, which keeps `--help` quick."""

from typing import Annotated

import typer

cli = typer.Typer(
    help="Random forests as a REST service.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@cli.callback()
def _root() -> None:
    pass


@cli.command()
def serve(
    host: Annotated[str, typer.Option(envvar="WOODLOT_HOST", help="Address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="WOODLOT_PORT", min=0, max=65535, help="Port to listen on.")] = 8000,
    workers: Annotated[int, typer.Option(envvar="WOODLOT_WORKERS", min=1, help="Server processes.")] = 1,
) -> None:
    """Run the server. Settings are WOODLOT_* environment variables."""
    from app.cli import serve as server

    server.serve(host, port, workers)


def main() -> None:
    cli(prog_name="woodlot")
