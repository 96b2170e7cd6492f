"""The entry point, and the commands that need no server. Each imports its work when it runs, for a quick `--help`."""

import os
import sys
from typing import Annotated

import typer

from woodlot import __version__
from woodlot.cli import arguments
from woodlot.cli.failure import fail
from woodlot.errors import WoodlotError

cli = typer.Typer(
    help="Random forests as a REST service. Start with `woodlot serve`; the other commands call that server.",
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
cli.add_typer(arguments.client_commands)


def _print_version(asked: bool) -> None:
    if asked:
        print("woodlot", __version__)
        raise typer.Exit


@cli.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@cli.command()
def serve(
    host: Annotated[str, typer.Option(envvar="WOODLOT_HOST", help="Address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="WOODLOT_PORT", min=0, max=65535, help="Port to listen on.")] = 8000,
    workers: Annotated[int, typer.Option(envvar="WOODLOT_WORKERS", min=1, help="Server processes.")] = 1,
) -> None:
    """Run the server.

    Its other settings are WOODLOT_* environment variables.
    """
    # After a product, OpenBLAS's threads spin for 2**28 cycles on cores that trees need. It reads this as it loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    from woodlot.cli.startup import explaining_failures
    from woodlot.server import serve as server

    with explaining_failures():
        server.serve(host, port, workers)


@cli.command("compile")
def compile_ahead() -> None:
    """Compile the kernels now, so that the server starts quickly."""
    import woodlot.server.serve  # noqa: F401  (importing the server registers every kernel)
    from woodlot.forest.jit import compile_kernels

    compile_kernels()


@cli.command()
def move_storage() -> None:
    """Copy the data folder's models to WOODLOT_STORAGE_URL.

    Stop the servers first.
    """
    from woodlot.cli.startup import maintain
    from woodlot.server.store import maintenance

    print(f"Models copied: {maintain(maintenance.move_to_bucket):,}")


@cli.command()
def adopt() -> None:
    """Join a new database to an existing store, or the reverse.

    The database gains the finished models that it lacks.
    """
    from woodlot.cli.startup import maintain
    from woodlot.server.store import maintenance

    print(f"Models added: {maintain(maintenance.adopt):,}")


def main() -> None:
    if os.environ.get("WOODLOT_PORT", "").startswith("tcp://"):
        del os.environ["WOODLOT_PORT"]  # not ours: Kubernetes sets it in every pod beside a service named woodlot
    try:
        cli(prog_name="woodlot")
    except WoodlotError as error:
        fail(error, as_json="--json" in sys.argv)
