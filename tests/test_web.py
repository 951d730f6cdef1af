"""The page, in Chromium: getting in, and staying up to date. The other test_web files use the fixture from here."""

import http.client
import re
import shutil
import urllib.parse

import pytest
from playwright.sync_api import expect, sync_playwright

from support.common import KEY, free_port, http_preset
from support.upstream import reply

HOSTILE = "<img src=x onerror=alert(1)>\"'><script>alert(2)</script>"


class Web:
    """`mcp-warden web`, and a tab to open it in."""

    def __init__(self, warden, page):
        self.warden, self.page, self.server, self.port = warden, page, None, free_port()
        self.origin = f"http://127.0.0.1:{self.port}"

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
            self.page.wait_for_url(f"{self.origin}/")
        self.page.goto(self.origin + path)
        return self.page

    def await_refreshes(self):
        """The second is asked for only once the first is on the page."""
        for _ in range(2):
            self.page.wait_for_event("request", lambda request: "refresh=" in request.url)


@pytest.fixture
def web(warden):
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


def test_only_the_token_and_our_own_host_get_in(agent, web):
    address = urllib.parse.urlsplit(web.start())

    def get(path, method="GET", **headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request(method, path, headers=headers)
        return connection.getresponse()

    cookie = get(f"/?{address.query}").getheader("Set-Cookie")
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie
    mine = {"Cookie": cookie.partition(";")[0]}
    assert [get(path, **mine).status for path in ("/", "/presets", "/presets/api", "/audit?decision=auto", "/presets/none")] == [200] * 4 + [404]
    assert [get("/audit").status, get("/?token=00").status, get("/", Host="evil.test", **mine).status, get("/", "POST", **mine).status] == [401, 401, 421, 405]
    assert [get(path, **mine).status for path in ("/runs", "/runs/none", "/calls/x", "/calls/99999", f"/calls/{2**63 - 1}")] == [200] + [404] * 4
    assert {get(path).status for path in ("/", "/runs", "/calls/1", "/presets/api")} == {401}
    assert "default-src 'none'" in get("/", **mine).getheader("Content-Security-Policy")


def test_a_link_on_another_site_opens_the_page(agent, upstream, web):
    links = f'<a href="{web.start()}">printed</a> <a href="{web.origin}/presets/api">deep</a>'
    upstream.respond = lambda request: reply(links.encode(), content_type="text/html")
    page, other_site = web.page, f"http://localhost:{upstream.port}/"
    for link, heading in [("deep", "This link has expired, or has no token"), ("printed", "Overview"), ("deep", "api")]:
        page.goto(other_site)
        page.get_by_role("link", name=link).click()
        expect(page.locator("h1")).to_have_text(heading)
        assert "token" not in page.url


def test_an_open_tab_tells_a_stop_from_a_restart(agent, web):
    page = web.open()
    web.stop()
    expect(page.get_by_role("alert")).to_contain_text("has stopped")
    expect(page.locator(".lock")).to_be_hidden()
    url = web.start()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("link has expired.*new URL, in the terminal"))
    page.context.new_page().goto(url, wait_until="commit")
    expect(page.locator(".lock")).to_be_visible()
    expect(page.locator("#connection")).to_be_hidden()


@pytest.mark.parametrize("path", ["/", "/presets", "/presets/api", "/audit"])
def test_a_broken_config_and_the_lock_both_show(warden, agent, web, path):
    page, good = web.open(path), warden.config.read_text()
    warden.config.write_text("[[preset\n")
    warden.run("lock")
    expect(page.locator("#state")).to_contain_text(re.compile("LOCKED.*line 1 is not valid TOML"))
    expect(page.locator("#connection")).to_be_hidden()
    expect(page.locator("#standing .auto, #presets .auto")).to_have_count(0)
    warden.config.write_text(good)
    expect(page.locator("#state")).not_to_contain_text("TOML")


def test_calls_and_the_lock_arrive_live_and_agent_text_stays_text(warden, agent, upstream, web):
    page = web.open()
    warden.serve(client=HOSTILE).http(f"/no/{HOSTILE}/{KEY}")
    expect(page.locator("#latest .call").first).to_contain_text(f"/no/{HOSTILE}")
    expect(page.locator("rect.refused")).to_have_count(1)
    warden.run("lock", "--reason", HOSTILE)
    expect(page.locator(".lock")).to_contain_text(HOSTILE)
    warden.config.write_text(http_preset(upstream.url, HOSTILE, description=HOSTILE))
    page.get_by_role("link", name="Presets").click()
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator("#policy")).to_contain_text("/ok.*")
    call, typed = warden.calls()[0], urllib.parse.quote(HOSTILE)
    filters = "&".join(f"{name}={typed}" for name in ("q", "preset", "run", "decision"))
    for path in ("/", "/presets", "/audit", f"/audit?{filters},x", "/runs", f"/runs/{call['run']}", f"/calls/{call['id']}"):
        web.open(path)
        assert page.locator("img, main script").count() == 0 and KEY not in page.content()


@pytest.mark.parametrize("path, rows", [("/audit", "#calls-list"), ("/", "#latest")])
def test_focus_selection_and_typing_stay_in_place_as_calls_arrive(agent, web, path, rows):
    agent.http("/ok/first")
    page = web.open(path)
    link = page.locator(rows).get_by_role("link", name="/ok/first")
    for field in page.get_by_label("Search").all():
        field.fill("half a wo")
    link.focus()
    link.evaluate("link => getSelection().selectAllChildren(link)")
    top = link.bounding_box()["y"]
    # More than the overview lists, and with failures that open a section above.
    for number in range(7):
        agent.http(f"/no/{number}")
    expect(page.locator(rows)).to_contain_text("/no/6")
    expect(link).to_be_focused()
    assert page.evaluate("getSelection().toString()").endswith("/ok/first") and abs(link.bounding_box()["y"] - top) <= 1
    assert [field.input_value() for field in page.get_by_label("Search").all()] == (["half a wo"] if path == "/audit" else [])
