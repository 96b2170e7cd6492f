"""The commands that call a server, and their arguments."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from woodlot.errors import InvalidInputError

if TYPE_CHECKING:
    from woodlot.cli.commands import Commands

DEFAULT_URL = "http://127.0.0.1:8000"

client_commands = typer.Typer()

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
Name = Annotated[str | None, typer.Option(help="The model's name.")]
Alias = Annotated[str | None, typer.Option(help="Point this alias at the finished model.")]


def command(function: Callable[..., None]) -> None:
    """Register a command. The options that all of them share take the place of its first argument."""

    def run(*, url: Url = DEFAULT_URL, key: Key = None, as_json: Json = False, **arguments: Any) -> None:
        from woodlot.cli.commands import Commands

        function(Commands(url, key, as_json), **arguments)

    _, *own = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values()
    *shared, _ = inspect.signature(run).parameters.values()
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    client_commands.command(function.__name__.rstrip("_"), help=inspect.getdoc(function))(run)


@command
def train(
    commands: Commands,
    file: Table,
    target: Annotated[
        str | None, typer.Option("--target", "-t", metavar="COLUMN", help="The column to predict.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The model's name. By default, the file's.")] = None,
    task: Annotated[
        str | None, typer.Option(help="classification, regression or unsupervised. By default, inferred.")
    ] = None,
    preset: Annotated[str | None, typer.Option(help="classic, tuned (the default) or best.")] = None,
    trees: Annotated[int | None, typer.Option("--trees", "--n-estimators", help="How many trees.")] = None,
    seed: Annotated[int | None, typer.Option("--seed", "--random-state", help="Makes the model repeatable.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Columns to leave out.")] = None,
    settings: Settings = None,
    alias: Alias = None,
) -> None:
    """Train a model on a table, and summarize it."""
    named = {"target": target, "name": name, "task": task, "n_estimators": trees, "random_state": seed}
    options = _options(settings, **named, preset=preset, ignore=",".join(ignore) if ignore else None)
    if "target" not in options and options.get("task") != "unsupervised":
        raise typer.BadParameter("name the column to predict, or give --task unsupervised", param_hint="--target")
    commands.train(file, options, alias)


@command
def predict(commands: Commands, model: Model, file: Table, output: Output = None, settings: Settings = None) -> None:
    """Predict every row of a table.

    Prints CSV. An output file named *.parquet or *.json gets that format.
    """
    commands.write_rows(model, "predict", file, _options(settings), output)


@command
def explain(commands: Commands, model: Model, file: Table, output: Output = None, settings: Settings = None) -> None:
    """Give each feature's part in each row's prediction.

    Prints CSV. An output file named *.parquet or *.json gets that format.
    """
    commands.write_rows(model, "explain", file, _options(settings), output)


@command
def evaluate(commands: Commands, model: Model, file: Table, settings: Settings = None) -> None:
    """Measure a model's error on a table that holds the target."""
    commands.judge(model, "evaluate", file, _options(settings))


@command
def drift(commands: Commands, model: Model, file: Table, settings: Settings = None) -> None:
    """Test whether a table differs from the training rows."""
    commands.judge(model, "drift", file, _options(settings))


@command
def retrain(
    commands: Commands,
    model: Model,
    file: Table,
    append: Annotated[bool, typer.Option("--append", help="Add the table to the model's own rows.")] = False,
    name: Name = None,
    settings: Settings = None,
    alias: Alias = None,
) -> None:
    """Train a new model on a table, with a model's options."""
    options = _options(settings, name=name, append="true" if append else None)
    commands.start(("models", model, "retrain"), file, options, alias)


@command
def compare(
    commands: Commands,
    model: Model,
    file: Table,
    against: Annotated[str, typer.Option(metavar="MODEL", help="The other model.")],
    settings: Settings = None,
) -> None:
    """Say whether a model beats another on a labelled table."""
    commands.judge(model, "compare", file, _options(settings, against=against))


@command
def models(
    commands: Commands,
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Summarize this one.")] = None,
    settings: Settings = None,
) -> None:
    """List the models, or summarize one."""
    if model is None:
        commands.list_models(_options(settings))
    else:
        commands.show(model)


@command
def alias(
    commands: Commands,
    name: Annotated[str | None, typer.Argument(metavar="[ALIAS]", help="Show this one's history.")] = None,
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Point it at this model.")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Remove the alias. Its model stays.")] = False,
    if_match: Annotated[str | None, typer.Option(metavar="ETAG", help="Refuse if the alias has moved since.")] = None,
    settings: Settings = None,
) -> None:
    """List the aliases, or show, move or remove one."""
    if name is not None and model is not None and not delete:
        commands.move_alias(name, model, if_match, _options(settings))
    elif name is not None and model is None and delete and not settings:
        commands.delete_alias(name, if_match)
    elif delete or settings or if_match:
        raise typer.BadParameter("give ALIAS MODEL to move an alias, or ALIAS --delete to remove it")
    else:
        commands.show_aliases(name)


@command
def report(commands: Commands, model: Model, output: Output = None) -> None:
    """Save a model's report as one HTML file."""
    commands.download(model, "report", {}, output, "-report.html")


@command
def export(
    commands: Commands,
    model: Model,
    output: Output = None,
    file_format: Annotated[str | None, typer.Option("--format", help="onnx, or woodlot for a bundle.")] = None,
    include_table: Annotated[bool, typer.Option("--include-table", help="Put the training rows in a bundle.")] = False,
    settings: Settings = None,
) -> None:
    """Save a model as an ONNX file, or as a bundle.

    An output file named *.woodlot gets a bundle.
    """
    options = _options(settings, format=file_format, include_table="true" if include_table else None)
    is_bundle = include_table or (output is not None and output.suffix.lower() == ".woodlot")
    ending = options.setdefault("format", "woodlot" if is_bundle else "onnx")
    commands.download(model, "export", options, output, f".{ending}")


@command
def import_(
    commands: Commands,
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="BUNDLE", help="A file from `export`, or -.")],
    name: Name = None,
    alias: Alias = None,
) -> None:
    """Add a model from a bundle."""
    commands.start(("models", "import"), file, _options(None, name=name), alias)


@command
def delete(commands: Commands, model: Model) -> None:
    """Delete a model, or cancel its training."""
    commands.delete(model)


def _options(settings: list[str] | None, **named: str | int | None) -> dict[str, str]:
    """The server checks names and values, and suggests the nearest name."""
    options = {name: str(value) for name, value in named.items() if value is not None}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise typer.BadParameter(f"{setting!r} should look like max_depth=8", param_hint="--set")
        if value and (first := options.setdefault(name.replace("-", "_"), value)) != value:
            detail = f"`{name}` is given twice, as {first!r} and as {value!r}. Give it once; write a list as a,b."
            raise InvalidInputError("conflicting_option", detail)
    return options
