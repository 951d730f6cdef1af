"""The page, in Chromium: getting in, and staying up to date."""

import http.client
import re
import urllib.parse

import pytest
from playwright.sync_api import expect

from support.common import KEY, http_preset
from support.upstream import reply

HOSTILE = "<img src=x onerror=alert(1)>\"'><script>alert(2)</script>"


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
    assert [get(path, **mine).status for path in ("/audit?since=then", "/audit?only=some")] == [400] * 2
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
