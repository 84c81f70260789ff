import shutil

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def clip():
    """Return a function that makes the table of a 10 frames/s recording from its columns."""

    def make(source="a.mp4", about=None, **columns):
        frames = np.arange(max(map(np.size, columns.values())))
        fixed = {"frame": frames, "time": frames / 10, "face": 0, "status": "ok"}
        return pd.DataFrame({"source": source, **(about or {}), **fixed, **columns})

    return make


@pytest.fixture(scope="module")
def browser(missing):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        missing("no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def view(browser):
    """Open a report. Afterwards, fail if it logged an error or asked for anything but itself."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    page.set_default_timeout(30_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda request: (
            request.is_navigation_request()
            or request.url.startswith(("data:", "blob:"))
            or faults.append(request.url)
        ),
    )

    def open_report(path):
        page.goto(path.as_uri())
        page.wait_for_selector("#viewer:visible, #study:visible, #notes:visible")
        return page

    yield open_report
    page.close()
    assert not faults
