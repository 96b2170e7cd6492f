"""Two models on one labelled table, paired by row."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from pydantic import Field

from woodlot.diagnostics.losses import Metric, row_scores
from woodlot.diagnostics.sums import Number, relative_weights, target_unit, unsquare
from woodlot.diagnostics.uncertainty import estimate
from woodlot.errors import ConflictError, InvalidInputError
from woodlot.forest.arrays import Bools, Floats, Floats2, Ints
from woodlot.limits import claim_memory
from woodlot.model.operations.held_out import NewTable, new_table
from woodlot.model.operations.replies import Reply
from woodlot.options import quote
from woodlot.results import Result
from woodlot.tables.cells import label_text
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.formats.reading import Source, read_table
from woodlot.tables.options import ReadOptions
from woodlot.tables.table import Table

if TYPE_CHECKING:
    from woodlot.model.model import Model

Verdict = Literal["better", "worse", "unclear"]

_CLASS_METRICS: tuple[Metric, ...] = ("error", "brier", "log_loss", "auc")
_NUMBER_METRICS: tuple[Metric, ...] = ("error", "mae")
_ROUNDING = 1e-12


class MetricComparison(Reply):
    name: Metric
    value: Number
    against: Number
    difference: Number = Field(description="`value` less `against`.")
    low: Number = Field(description="With `high`, the difference's 95% interval.")
    high: Number


class ComparisonReply(Reply):
    model_id: str
    against_id: str
    verdict: Verdict = Field(description="On this model: `unclear` if the interval holds 0, or `error` disagrees.")
    decided_by: Metric
    metrics: list[MetricComparison]
    n_rows: int = Field(description="Rows that were compared.")
    n_seen_rows: int | None = Field(description="Rows equal to a training row. Null if the model has no table.")
    n_seen_rows_against: int | None
    warnings: list[str]


class _Side(NamedTuple):
    """One model's view of the table."""

    rows: NewTable
    row_numbers: Ints
    labels: list[str]  # its own classes, then the other's
    is_flattered: Bools  # rows that it has seen, if even its out-of-bag predictions of them are too good
    warnings: list[str]

    def outputs(self, positions: Ints, is_seen_by_other: Bools, labels: list[str]) -> Floats2:
        held_out = self.rows.held_out
        own = (held_out.as_if_seen(positions[is_seen_by_other]) if is_seen_by_other.any() else held_out).outputs(
            positions
        )
        if not labels:
            return own
        columns = {label: at for at, label in enumerate(self.labels)}
        return np.pad(own, ((0, 0), (0, len(labels) - own.shape[1]))).take([columns[each] for each in labels], axis=1)


def compare(model: Model, against: Model, source: Source, options: ReadOptions) -> Result:
    model, against = model.with_target, against.with_target
    if (model.spec.target, model.spec.task) != (against.spec.target, against.spec.task):
        first, second = (f"a {each.spec.task} of {quote(each.spec.target)}" for each in (model, against))
        raise InvalidInputError("invalid_option", f"This model is {first}, but `against` is {second}.")
    table = read_table(source, options, model.limits)
    own, other = _side(model, against, table, "this model"), _side(against, model, table, "the other model")
    _, here, there = np.intersect1d(own.row_numbers, other.row_numbers, return_indices=True)
    claim_memory("outputs", 48 * len(here) * max(len(own.labels), 1))
    seen = [side.rows.held_out.is_seen[rows] for side, rows in ((own, here), (other, there))]
    classes = {label_text(label): label for label in (*against.spec.classes, *model.spec.classes)}
    labels = sorted(classes, key=lambda text: (isinstance(classes[text], str), classes[text]))  # ties go to the first
    outputs = own.outputs(here, seen[1], labels), other.outputs(there, seen[0], labels)
    mine, theirs = own.rows.held_out.examples.take_rows(here), other.rows.held_out.examples.take_rows(there)
    weights = relative_weights(theirs.weights if mine.weights is None else mine.weights, len(here))
    weights *= ~np.isnan(outputs[0][:, 0]) & ~np.isnan(outputs[1][:, 0])
    if not weights.any():
        raise ConflictError(
            "no_out_of_bag", "Every tree of one model was trained on all of these rows. Send rows that it has not seen."
        )
    warnings, is_fair = [*own.warnings, *other.warnings], ~own.is_flattered[here] & ~other.is_flattered[there]
    ruled_out = set()
    if not is_fair.all():
        cause = "A search, or their neighbours in time, flatter a model on its own rows even out of bag"
        if weights[is_fair].any():
            weights *= is_fair
            warnings.append(f"{cause}, so {np.count_nonzero(~is_fair):,} rows were left out.")
        else:
            ruled_out = {verdict for verdict, side in (("better", own), ("worse", other)) if side.is_flattered.any()}
            warnings.append(f"{cause}, so that model can't win here. Send rows that neither has seen.")
    groups = theirs.groups if mine.groups is None else mine.groups
    actual = np.array([labels.index(text) for text in own.labels], float)[mine.y.astype(int)] if labels else mine.y
    names = _CLASS_METRICS if own.labels else _NUMBER_METRICS
    metrics, verdicts = zip(*(_compare_on(name, actual, outputs, weights, groups) for name in names), strict=True)
    # Probabilities say more than right or wrong does, above all about a rare class.
    deciding = names.index("brier" if own.labels else "error")
    is_unclear = verdicts[deciding] in ruled_out or verdicts[0] not in (verdicts[deciding], "unclear")
    reply = ComparisonReply(
        model_id=model.id,
        against_id=against.id,
        verdict="unclear" if is_unclear else verdicts[deciding],
        decided_by=names[deciding],
        metrics=list(metrics),
        n_rows=int(np.count_nonzero(weights)),
        n_seen_rows=own.rows.n_seen_rows,
        n_seen_rows_against=other.rows.n_seen_rows,
        warnings=list(dict.fromkeys(warnings)),
    )
    return Result(dict(reply))


def _side(model: Model, other: Model, table: Table, subject: str) -> _Side:
    """A class that only the other model knows is read too, and this one gives it no probability."""
    classes = {label_text(label): label for label in model.spec.classes}
    classes |= {text: label for label in other.spec.classes if (text := label_text(label)) not in classes}
    encoder = model.encoder
    if len(classes) > len(model.spec.classes):
        encoder = Encoder(model.spec.model_copy(update={"classes": tuple(classes.values())}))
    dataset, warnings = encoder.encode_labelled(table)
    rows, info = new_table(model, dataset.examples), model.info
    is_biased = (info.search and info.search.oob_biased) or (
        info.expected_error and info.expected_error.basis != "out_of_bag"
    )
    is_flattered = rows.held_out.is_seen & bool(is_biased)
    return _Side(rows, dataset.row_numbers, list(classes), is_flattered, warnings + rows.warnings(subject))


def _compare_on(
    name: Metric, actual: Floats, outputs: tuple[Floats2, Floats2], weights: Floats, groups: Ints | None
) -> tuple[MetricComparison, Verdict]:
    """The verdict is for a metric of which less is better."""
    unit = target_unit(actual) if outputs[0].shape[1] == 1 else 1.0
    own, other = (row_scores(name, actual / unit, each / unit, weights) for each in outputs)
    difference = estimate(own - other, weights, groups)
    low, high = difference.interval()
    figures = np.array([estimate(own, weights).mean, estimate(other, weights).mean, difference.mean, low, high])
    least = _ROUNDING * figures[1]
    verdict: Verdict = "better" if high < -least else "worse" if low > least else "unclear"
    figures = figures * unit if name == "mae" else unsquare(figures, unit)
    fields = dict(zip(("value", "against", "difference", "low", "high"), figures.tolist(), strict=True))
    return MetricComparison(name=name, **fields), verdict
