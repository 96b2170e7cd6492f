"""A running R, with ranger and randomForest loaded (Debian: r-cran-ranger, r-cran-randomforest)."""

import contextlib
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import tables

_END = "end of reply"


@contextlib.contextmanager
def r_session(table: tables.Table) -> Iterator[Callable[[str], list[str]]]:
    """A function that runs R code and gives the words it prints. The features are `x` and the target is `y`."""
    command = ["R", "--no-echo", "--vanilla"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process,
    ):

        def run(code: str) -> list[str]:
            process.stdin.write(f'{code}; cat("\\n{_END}\\n"); flush(stdout())\n')
            words = []
            for line in process.stdout:
                if line.strip() == _END:
                    return words
                words += line.split()
            raise RuntimeError(f"R stopped at: {code}")

        path = Path(folder, "table.csv")
        table.frame.drop(columns=table.target).assign(y=table.frame[table.target]).to_csv(path, index=False)
        run("suppressMessages({library(ranger); library(randomForest)})")
        run(f'x <- read.csv("{path}", stringsAsFactors=TRUE); y <- x[[ncol(x)]]; x <- x[-ncol(x)]')
        yield run
