import pandas as pd
import pytest

import woodlot
from tests.support.server import PENGUINS


@pytest.fixture(scope="session")
def remote(server):
    with woodlot.Client(server.url) as client:
        yield client


@pytest.fixture(scope="session")
def birds():
    return pd.read_csv(PENGUINS).assign(ring=lambda frame: [f"r{row}" for row in range(len(frame))])
