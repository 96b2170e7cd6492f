import csv

import pytest

from tests.support.server import PENGUINS

TEXT_COLUMNS = {"species", "island", "sex"}


@pytest.fixture(scope="session")
def penguin_rows():
    """The example table as a JSON client would send it."""

    def typed(name, cell):
        return None if cell in ("", "NA") else cell if name in TEXT_COLUMNS else float(cell)

    with PENGUINS.open(newline="") as file:
        return [{name: typed(name, cell) for name, cell in row.items()} for row in csv.DictReader(file)]
