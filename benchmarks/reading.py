"""Reading tables, against a bare parse of the same bytes: python -m benchmarks.reading [train] [predict]."""

import io
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.harness import in_turns, print_table
from woodlot.limits import MIB, Limits
from woodlot.tables.dataset import Dataset
from woodlot.tables.encode.encoding import Encoder
from woodlot.tables.formats.json_body import JsonBody
from woodlot.tables.formats.reading import read_table
from woodlot.tables.infer.inference import build_dataset
from woodlot.tables.options import ColumnOptions, ReadOptions

LIMITS, DEFAULTS = Limits(), ReadOptions()

# In a fresh process, because a peak is never reset. The imports are not counted.
_PEAK_SCRIPT = """
import re, sys
from benchmarks.reading import Path, generate, to_csv, to_dataset
def peak(): return int(re.search(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
to_dataset(to_csv(generate(50, 5)))
before = peak()
to_dataset(Path(sys.argv[1]))
print(peak() - before)
"""


def generate(n_rows: int, n_columns: int, *, mixed: bool = False) -> pa.Table:
    """Numbers with six decimals. In a mixed table, some have gaps, and a third of the columns are counts or words."""
    random = np.random.default_rng(0)
    words = pa.array([f"level {number}" for number in range(12)])

    def column(position: int) -> pa.Array:
        if mixed and position % 6 == 0:
            return words.take(random.integers(0, len(words), n_rows))
        if mixed and position % 6 == 1:
            return pa.array(random.integers(0, 100_000, n_rows))
        gaps = random.random(n_rows) < 0.02 if mixed and position % 6 == 2 else None
        return pa.array(random.normal(size=n_rows).round(6), mask=gaps)

    columns = {f"x{position}": column(position) for position in range(n_columns - 1)}
    return pa.table(columns | {"y": words.take(random.integers(0, 2, n_rows))})


def to_csv(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(quoting_style="none"))
    return sink.getvalue()


def to_parquet(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    pyarrow.parquet.write_table(table, sink)
    return sink.getvalue()


def to_dataset(source: bytes | Path) -> Dataset:
    return build_dataset(read_table(source, DEFAULTS, LIMITS), ColumnOptions(target="y"), LIMITS)[0]


def compare(bare: Callable[[], object], ours: Callable[[], object], repeats: int) -> list[object]:
    seconds = in_turns({"bare": bare, "ours": ours}, repeats)
    return [seconds["bare"] * 1000, seconds["ours"] * 1000, seconds["ours"] / seconds["bare"]]


def time_training(table: pa.Table, label: str, path: Path) -> Iterator[list[object]]:
    formats = {
        "CSV": (to_csv, lambda: pyarrow.csv.read_csv(path)),
        "Parquet": (to_parquet, lambda: pyarrow.parquet.ParquetFile(path).read()),
    }
    is_large = table.num_rows >= 1_000_000
    for name, (write, bare) in formats.items():
        size = path.write_bytes(write(table))
        times = compare(bare, lambda: to_dataset(path), 3 if is_large else 7)
        peak = int(subprocess.check_output([sys.executable, "-c", _PEAK_SCRIPT, path])) / size if is_large else ""
        yield [label, name, size / MIB, *times, peak]


def training() -> Iterator[list[object]]:
    shapes = [(150, 5, False), (5000, 30, True), (500, 5000, False), (1_000_000, 30, False), (1_000_000, 30, True)]
    with tempfile.TemporaryDirectory() as folder:
        for n_rows, n_columns, mixed in shapes:
            label = f"{n_rows:,} x {n_columns:,}{' mixed' if mixed else ''}"
            yield from time_training(generate(n_rows, n_columns, mixed=mixed), label, Path(folder, "table"))


def prediction(*, mixed: bool) -> Iterator[list[object]]:
    table = generate(100_000, 30, mixed=mixed)
    as_csv, as_parquet, as_json = to_csv(table), to_parquet(table), orjson.dumps({"rows": table.to_pylist()})
    encoder = Encoder(to_dataset(as_parquet).spec)
    contenders = {
        "CSV": (
            lambda: pyarrow.csv.read_csv(pa.BufferReader(as_csv)),
            lambda: encoder.encode(read_table(as_csv, DEFAULTS, LIMITS)),
        ),
        "Parquet": (
            lambda: pyarrow.parquet.ParquetFile(pa.BufferReader(as_parquet)).read(),
            lambda: encoder.encode(read_table(as_parquet, DEFAULTS, LIMITS)),
        ),
        "JSON": (lambda: orjson.loads(as_json), lambda: encoder.encode_json(JsonBody(as_json), DEFAULTS, LIMITS)),
    }
    for name, (bare, ours) in contenders.items():
        yield [f"100,000 x 30{' mixed' if mixed else ''}", name, *compare(bare, ours, 5)]


def one_row(n_features: int, *, mixed: bool) -> list[object]:
    table = generate(100, n_features + 1, mixed=mixed)
    encoder = Encoder(to_dataset(to_parquet(table)).spec)
    data = orjson.dumps({"rows": table.drop_columns("y").slice(0, 1).to_pylist()})
    body = JsonBody(data)
    steps = (lambda: orjson.loads(data), lambda: JsonBody(data), lambda: encoder.encode_json(body, DEFAULTS, LIMITS))
    microseconds = [min(timeit.repeat(step, number=5000, repeat=5)) / 5000 * 1e6 for step in steps]
    return [f"{n_features} {'mixed' if mixed else 'numbers'}", *microseconds]


def main() -> None:
    parts = sys.argv[1:] or ["train", "predict"]
    times = ["Bare parse (ms)", "To the matrix (ms)", "Ratio"]
    if "train" in parts:
        print_table(["Training table", "Format", "MiB", *times, "Peak memory / file size"], training())
    if "predict" in parts:
        print_table(["Rows to predict", "Format", *times], [*prediction(mixed=False), *prediction(mixed=True)])
        rows = [one_row(57, mixed=False), one_row(30, mixed=True)]
        print_table(["One JSON row", "Bare parse (µs)", "Our parse (µs)", "Encoding (µs)"], rows)


if __name__ == "__main__":
    main()
