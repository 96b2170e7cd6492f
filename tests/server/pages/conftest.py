"""Headless Chromium, which fails a test if a page raises, breaks its own policy or asks another host for anything."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def browser():
    """Closed after this package's tests, because Playwright keeps an event loop running in the main thread."""
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("WOODLOT_TEST_REQUIRE_ALL") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_FLAGS)


@pytest.fixture
def page(browser):
    faults = []

    def note_message(message):
        if message.type == "error" and "Failed to load resource" not in message.text:  # tests provoke 4xx replies
            faults.append(message.text)

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "file:")):
            faults.append(request.url)

    with browser.new_context() as context:
        context.on("console", note_message)
        context.on("request", note_request)
        context.on("weberror", lambda error: faults.append(str(error.error)))
        yield context.new_page()
    assert faults == []
