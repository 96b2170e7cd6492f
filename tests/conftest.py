"""One real server and two models for the whole session, and a way to start more servers."""

import contextlib

import pytest

from tests.support.server import PENGUINS, Server, running_server


@pytest.fixture(scope="session")
def server():
    with running_server() as server:
        yield server


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture(scope="session")
def train(server):
    return server.train


@pytest.fixture(scope="session")
def penguins(train):
    return train(PENGUINS, target="species")


@pytest.fixture(scope="session")
def penguin_mass(train):
    return train(PENGUINS, target="body_mass_g")


@pytest.fixture
def start_server(tmp_path_factory):
    """Starts servers that last until the test ends."""
    with contextlib.ExitStack() as servers:

        def start(data_dir=None, args=(), **settings):
            server = Server(data_dir or tmp_path_factory.mktemp("data"), args, **settings)
            return servers.enter_context(contextlib.closing(server))

        yield start
