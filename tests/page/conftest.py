import pytest
from playwright.sync_api import expect

from scripts.screenshot import chromium

expect.set_options(timeout=60_000)

HURRY = "const wait = setTimeout; window.setTimeout = (then) => wait(then, 200);"


@pytest.fixture(scope="module")
def browser():
    """Module-scoped, since Playwright holds the thread's event loop while it runs."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab that refreshes quickly, and fails its test on a script error or a refused resource."""
    complaints = []
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(HURRY)
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("console", lambda message: complaints.append(message.text))
        yield page
    assert [text for text in complaints if not text.startswith("Failed to load resource")] == []
