"""The commands and their options. Each imports its work when it runs, which keeps `--help` quick."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from woodlot import __version__
from woodlot.cli.failure import CommandError

if TYPE_CHECKING:
    from woodlot.cli.commands import Commands

DEFAULT_URL = "http://127.0.0.1:8000"

cli = typer.Typer(
    help="Random forests as a REST service. Start with `woodlot serve`; the other commands call that server.",
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Url = Annotated[str, typer.Option("--url", envvar="WOODLOT_URL", metavar="URL", help="The server.")]
Key = Annotated[str | None, typer.Option("--key", envvar="WOODLOT_API_KEY", metavar="KEY", help="Its API key.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model's id or alias.")]
Table = Annotated[
    typer.FileBinaryRead,
    typer.Argument(metavar="FILE", help="CSV, Parquet, Arrow, xlsx or JSON; - for standard input."),
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", "-s", metavar="OPTION=VALUE", help="Any option of the API. Repeatable.")
]
Output = Annotated[Path | None, typer.Option("--output", "-o", dir_okay=False, help="The file to write.")]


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
    from woodlot.cli.startup import explaining_failures
    from woodlot.server import serve as server

    with explaining_failures():
        server.serve(host, port, workers)


@cli.command()
def train(
    file: Table,
    target: Annotated[str, typer.Option("--target", "-t", metavar="COLUMN", help="The column to predict.")],
    name: Annotated[str | None, typer.Option(help="The model's name. By default, the file's.")] = None,
    task: Annotated[str | None, typer.Option(help="classification or regression. By default, inferred.")] = None,
    trees: Annotated[int | None, typer.Option("--trees", "--n-estimators", help="How many trees.")] = None,
    seed: Annotated[int | None, typer.Option("--seed", "--random-state", help="Makes the model repeatable.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Columns to leave out.")] = None,
    settings: Settings = None,
    alias: Annotated[str | None, typer.Option(help="Point this alias at the finished model.")] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Train a model on a table, and summarize it."""
    named = {"target": target, "name": name, "task": task, "n_estimators": trees, "random_state": seed}
    options = _options(settings, **named, ignore=",".join(ignore) if ignore else None)
    _commands(url, key, as_json).train(file, options, alias)


@cli.command()
def predict(
    model: Model,
    file: Table,
    output: Output = None,
    settings: Settings = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Predict every row of a table.

    Prints CSV. An output file named *.parquet or *.json gets that format.
    """
    _commands(url, key, as_json).predict(model, file, _options(settings), output)


@cli.command()
def models(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Summarize this one.")] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """List the models, or summarize one."""
    commands = _commands(url, key, as_json)
    if model is None:
        commands.list_models()
    else:
        commands.show(model)


@cli.command()
def report(model: Model, output: Output = None, url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False) -> None:
    """Save a model's report as one HTML file."""
    _commands(url, key, as_json).download(model, "report", output, "-report.html")


@cli.command()
def export(model: Model, output: Output = None, url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False) -> None:
    """Save a model as an ONNX file."""
    _commands(url, key, as_json).download(model, "export", output, ".onnx")


@cli.command()
def delete(model: Model, url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False) -> None:
    """Delete a model, or cancel its training."""
    _commands(url, key, as_json).delete(model)


@cli.command("compile")
def compile_ahead() -> None:
    """Compile the kernels now, so that the server starts quickly."""
    import woodlot.server.serve  # noqa: F401  (importing the server registers every kernel)
    from woodlot.forest.jit import compile_kernels

    compile_kernels()


def _commands(url: str, key: str | None, as_json: bool) -> "Commands":
    from woodlot.cli.client import Client
    from woodlot.cli.commands import Commands

    return Commands(Client(url, key), as_json)


def _options(settings: list[str] | None, **named: str | int | None) -> list[tuple[str, str]]:
    """The server checks names and values, and suggests the nearest name."""
    options = [(name, str(value)) for name, value in named.items() if value is not None]
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise typer.BadParameter(f"{setting!r} should look like max_depth=8", param_hint="--set")
        options.append((name.replace("-", "_"), value))
    return options


def main() -> None:
    if os.environ.get("WOODLOT_PORT", "").startswith("tcp://"):
        del os.environ["WOODLOT_PORT"]  # not ours: Kubernetes sets it in every pod beside a service named woodlot
    try:
        cli(prog_name="woodlot")
    except CommandError as error:
        error.show(as_json="--json" in sys.argv)
        sys.exit(error.exit_code)
