"""Small tables, and the services layer without HTTP."""

import asyncio
import threading
from contextlib import contextmanager

import pytest

from tests.support.examples import make_dataset, make_examples
from tests.support.postgres import postgres_database
from woodlot.errors import WoodlotError
from woodlot.hyperparameters import ForestOptions
from woodlot.model.training import outline
from woodlot.server.jobs.services import Services
from woodlot.server.jobs.trainer import Trainer
from woodlot.server.settings import Settings
from woodlot.server.store.model_store import MARKER_PREFIX

BACKENDS = ["sqlite", "postgres"]


def small_dataset(seed=0):
    return make_dataset(make_examples(60, 2, n_levels=[3], seed=seed))


@contextmanager
def database_url(backend):
    if backend == "sqlite":
        yield None
    else:
        with postgres_database() as database:
            yield database.url


@contextmanager
def running_services(data_dir, trainer=Trainer, **settings):
    services = Services(Settings(data_dir=data_dir, **{"threads": 2} | settings), trainer)
    services.start()
    try:
        yield services
    finally:
        services.stop()


def submit(services, dataset=None, **options):
    options = ForestOptions(**{"n_estimators": 10, "random_state": 0} | options)
    dataset = dataset or small_dataset()
    return asyncio.run(services.train(outline(dataset, options, services.settings, [], name="test"), dataset))


def finish(services, record):
    return asyncio.run(services.wait(record, 30))


def trained(services, dataset=None, **options):
    record = finish(services, submit(services, dataset, **options))
    assert record.status == "ready", record.error
    return record


def trainer_that(before_fit):
    class Watched(Trainer):
        def fit(self, job):
            before_fit(self, job)
            return super().fit(job)

    return Watched


class Gate:
    """Holds jobs at 50% until it is opened, so that a test can act while they run."""

    def __init__(self):
        self.opened = threading.Event()
        self.n_entered = 0
        self.trainer = trainer_that(self._hold)

    def _hold(self, trainer, job):
        self.n_entered += 1
        while not self.opened.wait(0.005):
            job.report(0.5)


@contextmanager
def refused(code):
    with pytest.raises(WoodlotError) as caught:
        yield caught
    assert caught.value.code == code


def predictions(services, ref):
    return asyncio.run(services.load(ref)).forest.predict(small_dataset(seed=1).examples.x).tolist()


def stored_files(data_dir):
    """What is under the data folder for models and jobs."""
    found = [*data_dir.glob("models/**/*"), *data_dir.glob("scratch/*/**/*")]
    return sorted(
        str(path.relative_to(data_dir)) for path in found if not path.name.startswith(("alive", MARKER_PREFIX))
    )
