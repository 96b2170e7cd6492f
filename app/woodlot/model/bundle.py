"""A bundle is a model in one file, to move between servers and notebooks. Nothing in it is trusted."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
from pydantic import ValidationError

from woodlot.ensemble.ensemble import Ensemble
from woodlot.errors import InvalidInputError
from woodlot.forest.archive import bags_from_arrays
from woodlot.forest.arrays import Bytes2
from woodlot.forest.validation import check_arrays
from woodlot.forest.workers import Workers
from woodlot.limits import Limits
from woodlot.model import bundle_checks as checks
from woodlot.model import files
from woodlot.model.array_file import Arrays, Buffer, DamagedFileError, NewerFormatError, read_arrays, serialize
from woodlot.model.blend_checks import require
from woodlot.model.contrast import supervised, supervised_spec
from woodlot.model.info import ModelInfo
from woodlot.model.stored import Stored
from woodlot.results import to_json
from woodlot.tables.dataset import Dataset
from woodlot.tables.spec import TableSpec

if TYPE_CHECKING:
    from woodlot.model.model import Model

_TABLE = "table/"  # before the names of the training table's arrays


class Bundle(NamedTuple):
    info: ModelInfo
    spec: TableSpec
    ensemble: Ensemble
    stored: Stored | None  # either this, or the next two
    dataset: Dataset | None
    bags: Sequence[Bytes2]


def bundle_pieces(model: Model, include_table: bool) -> list[bytes | memoryview]:
    """The table, if it is included, has none of the columns that a selection has dropped."""
    if not include_table:
        return serialize(*files.model_contents(model, model.stored or Stored.of(model)))
    dataset = model.dataset
    facts, arrays = files.model_contents(model, None)
    # As JSON, since Arrow's own format can unpack to any size.
    facts |= {name: labels.to_pylist() for name in files.LABELS if (labels := getattr(dataset, name)) is not None}
    return serialize(facts, arrays | {_TABLE + name: array for name, array in files.table_arrays(dataset).items()})


def read_bundle(source: Path | Buffer, workers: Workers, limits: Limits) -> Bundle:
    """Checksums prove no structure, and kernels check no bounds, so every index is checked before a kernel runs."""
    try:
        return _checked(*read_arrays(source, workers=workers), workers, limits)
    except NewerFormatError:
        fault = "was made by a later release of Woodlot. Upgrade to use it"
    except DamagedFileError as error:
        fault = str(error)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"has a bad `{'.'.join(map(str, first['loc']))[:200]}`: {first['msg'][:200]}"
    except KeyError as error:
        fault = f"lacks {error}"
    except (ValueError, TypeError, OverflowError, InvalidInputError) as error:
        fault = f"is not sound: {str(error)[:300].rstrip('.')}"
    raise InvalidInputError("invalid_bundle", f"The bundle {fault}. Export the model again with format=woodlot.")


def _checked(facts: files.Facts, arrays: Arrays, workers: Workers, limits: Limits) -> Bundle:
    json.dumps(facts, allow_nan=False), to_json(facts)  # replies must be able to hold all that it says
    info, spec = ModelInfo.model_validate(facts["info"]), TableSpec.model_validate(facts["spec"])
    checks.check_spec(spec, limits)
    checks.check_info(info, spec, limits)
    by_member = files.member_arrays(facts, arrays)
    require(len(by_member) > 0, "it has no forest")
    learned = supervised_spec(spec)
    for member, own in zip(facts["members"], by_member, strict=True):
        n_classes = len(learned.classes) if member["direction"] is None else 0
        check_arrays({name: own[name] for name in own.keys() - {"covers"}}, spec.n_levels(), n_classes)
    _, _, ensemble, stored = files.model_from(facts, arrays, workers)
    checks.check_ensemble(ensemble, spec, limits)
    if stored is not None:
        checks.check_stored(stored, ensemble, learned)
        return Bundle(info, spec, ensemble, stored, None, ())
    table = {name.removeprefix(_TABLE): array for name, array in arrays.items() if name.startswith(_TABLE)}
    dataset = files.table_from(spec, table, {name: pa.array(facts[name]) for name in files.LABELS if name in facts})
    checks.check_table(dataset, info, limits)
    bags = [bags_from_arrays(own) for own in by_member]
    checks.check_bags(bags, ensemble, supervised(dataset, info.options["random_state"]), info, workers, limits)
    return Bundle(info, spec, ensemble, None, dataset, bags)
