"""The page, in Chromium: getting in, and staying up to date."""

import http.client
import re
import urllib.parse

import pytest
from playwright.sync_api import expect

from support.common import KEY, http_preset
from support.upstream import reply

HOSTILE = "<img src=x onerror=alert(1)>\"'><script>alert(2)</script>"


def send(web, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", web.port)
    connection.request(method, path, headers=headers)
    return connection.getresponse()


def enter(web, url):
    """The `Set-Cookie` header that the printed URL gets, and the prefix of the pages."""
    cookie = send(web, url.removeprefix(web.origin)).getheader("Set-Cookie")
    return cookie, re.search("Path=([^;]*)", cookie)[1]


def test_only_the_token_and_our_own_host_get_in(agent, web):
    cookie, prefix = enter(web, web.start())

    def get(path, method="GET", **headers):
        return send(web, prefix + path, method, **headers)

    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie
    mine = {"Cookie": cookie.partition(";")[0]}
    assert [get(path, **mine).status for path in ("/", "/presets", "/presets/api", "/audit?decision=auto", "/presets/none")] == [200] * 4 + [404]
    assert [get(path, **mine).status for path in ("/audit?since=then", "/audit?only=some")] == [400] * 2
    assert [get("/audit").status, get("/?token=00").status, get("/", Host="evil.test", **mine).status, get("/", "POST", **mine).status] == [401, 401, 421, 405]
    assert [get(path, **mine).status for path in ("/runs", "/runs/none", "/calls/x", "/calls/99999", f"/calls/{2**63 - 1}")] == [200] + [404] * 4
    assert {get(path).status for path in ("/", "/runs", "/calls/1", "/presets/api")} == {401}
    assert "default-src 'none'" in get("/", **mine).getheader("Content-Security-Policy")


def test_only_the_token_reveals_the_prefix_and_each_start_has_its_own(agent, web):
    old_url = web.start()
    old_cookie, old_prefix = enter(web, old_url)
    web.stop()
    url = web.start()
    cookie, prefix = enter(web, url)
    assert re.fullmatch(rf"{web.origin}/\?token=[0-9a-f]{{64}}", url)
    assert re.fullmatch("/[0-9a-f]{32}", prefix) and prefix != old_prefix
    mine, old = ({"Cookie": it.partition(";")[0]} for it in (cookie, old_cookie))
    assert [send(web, path, **mine).status for path in (prefix, f"{prefix}/")] == [200] * 2
    wrong = ["/", "/audit", "/?token=00", old_url.removeprefix(web.origin), f"{old_prefix}/", f"{prefix[:-1]}/", f"{prefix}audit", f"/x{prefix}/"]
    answers = [send(web, path, **headers) for path in wrong for headers in ({}, old, mine)]
    for answer in [*answers, send(web, f"{prefix}/"), send(web, f"{prefix}/", **old)]:
        body = answer.read().decode()
        assert answer.status == 401 and "in the terminal where it now runs" in body
        assert prefix[1:] not in f"{answer.headers}{body}"


def test_another_server_on_loopback_gets_no_cookie(agent, upstream, web):
    def respond(request):
        if request.target == "/redirect":
            return reply(status=302, location="/audit")
        return reply(b'<a href="/runs">link</a> <a href="/redirect">redirect</a>', content_type="text/html")

    upstream.respond, page = respond, web.open("/audit")
    expect(page.locator("h1")).to_have_text("Audit log")
    # The pages link to no other server. A link that is added shows what leaving a page would give away.
    with page.expect_navigation():
        page.evaluate("href => Object.assign(document.createElement('a'), {href}).click()", f"{upstream.url}/from-the-page")
    for link, path in [("link", "/runs"), ("redirect", "/audit")]:
        page.goto(f"{upstream.url}/")
        page.get_by_role("link", name=link).click()
        page.wait_for_url(upstream.url + path)
    assert upstream.url.startswith("http://127.0.0.1:")
    assert {request.target for request in upstream.requests} >= {"/from-the-page", "/", "/runs", "/redirect", "/audit"}
    assert [request.target for request in upstream.requests if "cookie" in request.headers] == []
    assert not any(web.site in request.headers.get("referer", "") for request in upstream.requests)
    expect(web.open().locator("h1")).to_have_text("Overview")


def test_links_have_the_prefix_and_text_that_looks_like_a_link_stays_text(warden, agent, web):
    text = '<a href="/audit">x</a> href="/runs"'
    warden.serve(client=text).http(f"/no/{text}")
    [call] = warden.calls()
    for path in ("/", "/runs", f"/runs/{call['run']}", f"/calls/{call['id']}", "/audit?q=" + urllib.parse.quote(text), "/presets/api"):
        page = web.open(path)
        expect(page.locator("main")).to_contain_text(text)
        links = page.locator("a").evaluate_all("links => links.map(link => link.href)")
        assert links and [link for link in links if not link.startswith(f"{web.site}/")] == []
        assert web.site.removeprefix(web.origin) not in page.locator("body").inner_text()


def test_a_link_on_another_site_opens_the_page(agent, upstream, web):
    url = web.start()
    _, prefix = enter(web, url)
    links = f'<a href="{url}">printed</a> <a href="{web.origin}{prefix}/presets/api">deep</a>'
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
    new_tab = page.context.new_page()
    new_tab.goto(url, wait_until="commit")
    expect(new_tab.locator(".lock")).to_be_visible()
    expect(new_tab.locator("#connection")).to_be_hidden()
    # The old tab has the old prefix, and nothing tells it the new one.
    page.bring_to_front()
    web.await_refreshes()
    expect(page.get_by_role("alert")).to_contain_text("link has expired")
    page.reload()
    expect(page.locator("h1")).to_have_text("This link has expired, or has no token")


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
