"""Small tables, and the services layer without HTTP."""

import asyncio
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest

from app.errors import WoodlotError
from app.forest.examples import Examples
from app.model.options import ForestOptions
from app.services.services import KINDS, Services
from app.settings import Settings
from app.tables.dataset import Dataset
from app.tables.spec import FeatureSpec, TableSpec
from tests.support.postgres import postgres_database

BACKENDS = ["sqlite", "postgres"]


def small_dataset(n_rows=60, seed=0):
    random = np.random.default_rng(seed)
    x = np.column_stack([random.normal(size=n_rows), random.normal(size=n_rows), random.integers(3, size=n_rows)])
    features = (
        FeatureSpec(name="a", type="number", n_missing=0),
        FeatureSpec(name="b", type="number", n_missing=0),
        FeatureSpec(name="c", type="category", n_missing=0, levels=("x", "y", "z")),
    )
    spec = TableSpec(target="label", task="classification", classes=(False, True), features=features, ignored=())
    examples = Examples(x, (x[:, 0] + x[:, 2] > 1).astype(float), 2, np.array([0, 0, 3]))
    return Dataset(spec, examples, np.arange(n_rows))


@contextmanager
def database_url(backend):
    if backend == "sqlite":
        yield None
    else:
        with postgres_database() as database:
            yield database.url


@contextmanager
def running_services(data_dir, kinds=KINDS, **settings):
    services = Services(Settings(data_dir=data_dir, **{"threads": 2} | settings), kinds)
    services.start()
    try:
        yield services
    finally:
        services.stop()


def submit(services, dataset=None, **options):
    options = ForestOptions(**{"n_estimators": 10, "random_state": 0} | options)
    return asyncio.run(services.train(dataset or small_dataset(), options, name="test"))


def finish(services, record):
    return asyncio.run(services.wait(record.id, 30))


def trained(services, dataset=None, **options):
    record = finish(services, submit(services, dataset, **options))
    assert record.status == "ready", record.error
    return record


class Gate:
    """Holds jobs at 50% until it is opened, so that a test can act while they run."""

    def __init__(self):
        self.opened = threading.Event()
        self.n_entered = 0
        self.kinds = {name: self._gated(kind) for name, kind in KINDS.items()}

    def _gated(self, kind):
        def run(job):
            self.n_entered += 1
            while not self.opened.wait(0.005):
                job.report(0.5)
            return kind(job)

        return run


@contextmanager
def refused(code):
    with pytest.raises(WoodlotError) as caught:
        yield caught
    assert caught.value.code == code


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def stored_files(data_dir):
    """What is under the data folder for models and jobs."""
    found = [*data_dir.glob("models/**/*"), *data_dir.glob("scratch/*/**/*")]
    return sorted(str(path.relative_to(data_dir)) for path in found if path.name != "alive")
