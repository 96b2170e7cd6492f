"""One browser of each kind for all these tests. A test fails if a page raises or breaks its own policy."""

import os
import shutil

import pytest

from tests.server.pages.browser import DESKTOP, PROGRAMS, Browser, start_driver


@pytest.fixture(scope="package", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in PROGRAMS])
def running_browser(request, tmp_path_factory):
    if absent := [program for program in PROGRAMS[request.param] if not shutil.which(program)]:
        (pytest.fail if os.environ.get("WOODLOT_TEST_REQUIRE_ALL") else pytest.skip)(f"needs {absent} on PATH")
    downloads = tmp_path_factory.mktemp("downloads")
    with start_driver(request.param, downloads) as driver:
        yield Browser(driver, downloads)


@pytest.fixture
def browser(running_browser):
    running_browser.faults.clear()
    running_browser.resize(DESKTOP)
    yield running_browser
    running_browser.open("about:blank")  # so that no page goes on polling
    assert running_browser.faults == []
