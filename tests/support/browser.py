"""`mcp-warden web` in Chromium."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from .common import free_port


class Web:
    """`mcp-warden web`, and a tab to open it in."""

    def __init__(self, warden, page):
        self.warden, self.page, self.server, self.port = warden, page, None, free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        # The origin and the prefix, once the tab is in.
        self.site = None

    def start(self):
        self.server = self.warden.spawn("web", "--port", self.port)
        return self.server.stdout.readline().strip()

    def stop(self):
        if self.server:
            self.server.kill()
            self.server.wait()

    def open(self, path="/"):
        if not self.server:
            self.page.goto(self.start(), wait_until="commit")
            self.page.wait_for_url(lambda url: "token=" not in url)
            self.site = self.page.url.removesuffix("/")
        self.page.goto(self.site + path)
        return self.page

    def await_refreshes(self):
        """The second is asked for only once the first is on the page."""
        for _ in range(2):
            self.page.wait_for_event("request", lambda request: "refresh=" in request.url)


@contextmanager
def browsing(warden):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(permissions=["clipboard-read", "clipboard-write"]).new_page()
        complaints = []
        # Chromium logs each 401 and 404, and some tests ask for those.
        page.on("console", lambda message: message.text.startswith("Failed to load") or complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("request", lambda request: re.match(r"http://(127.0.0.1|localhost):", request.url) or complaints.append(request.url))
        expect.set_options(timeout=30_000)
        web = Web(warden, page)
        yield web
        web.stop()
        assert complaints == []
