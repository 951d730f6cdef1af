"""The page, in Chromium."""

import http.client
import shutil
import urllib.parse

import pytest
from playwright.sync_api import expect, sync_playwright

from support.common import KEY, http_preset
from test_audit import sql

HOSTILE = "<img src=x onerror=alert(1)>\"'><script>alert(2)</script>"


@pytest.fixture
def url(warden, agent):
    server = warden.spawn("web", "--port", 0)
    yield server.stdout.readline().strip()
    server.kill(), server.wait()


@pytest.fixture
def page(url):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or complaints.append(request.url))
        expect.set_options(timeout=30_000)
        page.goto(url)
        yield page
        assert complaints == []


def test_only_the_token_and_our_own_host_get_in(url):
    address = urllib.parse.urlsplit(url)

    def get(path, method="GET", **headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request(method, path, headers=headers)
        return connection.getresponse()

    cookie = get(f"/?{address.query}").getheader("Set-Cookie")
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie
    mine = {"Cookie": cookie.partition(";")[0]}
    assert [get(path, **mine).status for path in ("/", "/presets", "/presets/api", "/audit?decision=auto", "/presets/none")] == [200] * 4 + [404]
    assert [get("/audit").status, get("/?token=00").status, get("/", Host="evil.test", **mine).status, get("/", "POST", **mine).status] == [401, 401, 421, 405]
    assert "default-src 'none'" in get("/", **mine).getheader("Content-Security-Policy")


def test_calls_and_the_lock_arrive_live_and_agent_text_stays_text(warden, upstream, page):
    assert "token" not in page.url
    warden.serve(client=HOSTILE).http(f"/no/{HOSTILE}/{KEY}")
    expect(page.locator("tbody tr").first).to_contain_text(f"/no/{HOSTILE}")
    expect(page.locator("rect.refused")).to_have_count(1)
    warden.run("lock", "--reason", HOSTILE)
    expect(page.locator(".lock")).to_contain_text(HOSTILE)
    warden.config.write_text(http_preset(upstream.url, HOSTILE, description=HOSTILE))
    page.get_by_role("link", name="Presets").click()
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator("dl")).to_contain_text("/ok.*")
    page.set_viewport_size({"width": 360, "height": 700})
    for name in ("Overview", "Presets", "Audit log"):
        page.get_by_role("link", name=name).click()
        assert page.locator("img").count() == 0 and KEY not in page.content() and page.locator("main").bounding_box()["width"] <= 360
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_filters_search_and_paging_over_many_rows(warden, agent, page):
    agent.http("/ok/needle_100%25")
    sql(warden, """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
        INSERT INTO records (created_at, kind, preset, action, summary, decision, outcome_kind, outcome_data, session, hash)
        SELECT '2020-01-01T00:00:00.000Z', 'call', 'old', 'proxy_http', 'GET /row/' || i, 'refused', 'err', 'no', 's', x'' FROM n""")
    page.get_by_role("link", name="Audit log").click()
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(rows.first).to_contain_text("/row/99950")
    page.get_by_label("Search").fill("NEEDLE_100%"), page.get_by_label("Decision").select_option("auto"), page.get_by_role("button").click()
    expect(rows).to_have_count(1)
    agent.http("/ok/other"), agent.http("/ok/needle_100%25")
    expect(rows).to_have_count(2)
