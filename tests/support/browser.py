"""Headless Chromium, kept off the network."""

import contextlib

from playwright.async_api import async_playwright

from tests.support.programs import need

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextlib.asynccontextmanager
async def browser_page():
    """A page whose `complaints` are its console errors, and whose `fetched` are the URLs it asked for."""
    chromium = need("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=[*_QUIET, _LOOPBACK_ONLY])
        page = await browser.new_page()
        page.set_default_timeout(90_000)
        page.complaints, page.fetched = [], []
        page.on("console", lambda message: message.type == "error" and page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.on("request", lambda request: page.fetched.append(request.url))
        try:
            yield page
        finally:
            await browser.close()
