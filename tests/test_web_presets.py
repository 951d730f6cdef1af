"""The page, in Chromium: how presets and servers stand, and what they allow."""

import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from support.common import KEY, http_preset, table
from support.guarded import Scripted, tool
from test_store import NEW_STORE, PROVE


def from_now(**time):
    return (datetime.now(UTC) + timedelta(**time)).strftime("%Y-%m-%dT%H:%M:%SZ")


def test_only_a_confirmed_and_current_preset_is_green(warden, upstream, web):
    ends = {"fine": from_now(days=30), "widened": None, "revoked": None, "expired": from_now(seconds=8), "soon": from_now(hours=5)}
    warden.set_up("".join(http_preset(upstream.url, name, expires_at=end, allowed_paths=[f"/{name}"]) for name, end in ends.items()))
    page = web.open("/presets")
    expect(page.locator("#preset-widened .tag.auto")).to_be_visible()
    warden.config.write_text(warden.config.read_text().replace('"/widened"', '"/.*"'))
    expect(page.locator("#preset-widened .tag")).to_have_text(["unconfirmed", "configured: auto"])
    warden.run("preset", "revoke", "revoked")
    expect(page.locator(".concern")).to_have_text(["unconfirmed", "revoked", "expired", "expires soon"])
    expect(page.locator(".preset:has(.auto) a")).to_have_text(["fine", "soon"])
    web.open()
    expect(page.locator("#standing .tag")).to_have_text(["unconfirmed", "revoked", "expired", "expires soon"])
    expect(page.locator("#standing code").first).to_have_text("mcp-warden preset confirm widened")
    page.get_by_role("link", name="widened").click()
    expect(page.locator("#changes")).to_contain_text(re.compile(r"Widens.*/\.\*"))
    warden.run("preset", "confirm", "widened")
    expect(page.locator("#standing .tag")).to_have_text(["auto"])


def test_nothing_is_vouched_for_while_the_store_is_closed(warden, kernel_keyring, upstream, web):
    warden.on_terminal("init", dialogue=NEW_STORE)
    warden.run("secret", "add", "key", input=KEY)
    warden.config.write_text(http_preset(upstream.url) + http_preset(upstream.url, "gone"))
    warden.on_terminal("preset", "confirm", "api", dialogue=[("Approve?", "y"), *PROVE])
    page = web.open("/presets")
    expect(page.locator(".tag.auto")).to_have_count(1)
    warden.run("store", "close"), warden.run("preset", "revoke", "gone")
    expect(page.locator("#unchecked")).to_contain_text("mcp-warden store open")
    expect(page.locator(".tag")).to_have_text(["configured: auto", "revoked", "configured: auto"])
    expect(page.locator(".tag.auto")).to_have_count(0)
    warden.on_terminal("store", "open", dialogue=PROVE)
    expect(page.locator(".tag.auto")).to_have_count(1)


def test_an_open_page_follows_its_policy(warden, agent, upstream, web):
    page = web.open("/presets/api")
    warden.config.write_text(http_preset(upstream.url, approval="prompt", approval_window_seconds=300, max_response_bytes=4096))
    warden.run("preset", "confirm")
    expect(page.locator("#standing .tag")).to_have_text(["prompt"])
    expect(page.locator("dt:text('Approval window') + dd")).to_have_text("5m")
    expect(page.locator("dt:text('Size limit') + dd")).to_have_text("4,096 bytes")
    warden.run("preset", "remove", "api")
    expect(page.locator("#problem")).to_contain_text("no preset or server of this name")


def test_what_is_disabled_says_why_and_each_rule_has_a_line(warden, agent, upstream, web):
    rules, patterns = [f"GET /things/{number}" for number in range(17)], ["/a, b", "/c", "/d"]
    warden.config.write_text(
        http_preset(upstream.url, "broken", approval="sometimes") + table("[[server]]", name="lame")
        + http_preset(upstream.url, rules=rules, allowed_paths=patterns, auth={"type": "bearer", "secret": "ghp_" + "a1B2c3" * 6}))
    for name, reason in [("broken", "`approval`"), ("server/lame", "`command`")]:
        page = web.open("/presets")
        page.get_by_role("link", name=name).click()
        expect(page.locator("#concerns")).to_contain_text(re.compile(f"disabled.*{reason}", re.S))
    lines = web.open("/presets/api").locator("#policy dd")
    assert set(rules + patterns) <= set(lines.all_inner_texts()) and "ghp_" not in page.content()
    assert len({line.bounding_box()["y"] for line in lines.all()}) == lines.count()


def test_a_guarded_server_has_a_page_with_its_withheld_tools(warden, web):
    server = Scripted(warden, denied_tools=["delete_*"], args=["--key=pasted-here"])
    client = server.connect()
    client.tools(), client.use("search")
    page = web.open()
    expect(page.locator("#calm")).to_be_visible()
    server.offer(tool("search", "Now it differs"), tool("fresh"), tool("read_page"), tool("delete_page"))
    server.connect().tools()
    expect(page.locator("#standing")).to_contain_text(re.compile("tools withheld.*fresh, search.*server confirm wiki", re.S))
    expect(page.locator("#runs .what a")).to_have_text("tester 1.2")
    page.locator("#latest").get_by_role("link", name="wiki", exact=True).first.click()
    expect(page.locator("h1")).to_have_text("server/wiki")
    for name, state in [("search", "changed, withheld"), ("fresh", "new, withheld"), ("read_page", "auto"), ("delete_page", "deny")]:
        expect(page.locator(f"#tool-{name} .tag")).to_have_text(state)
    assert "pasted-here" not in page.content() and page.locator("#latest .call").count() > 0
    warden.config.write_text(warden.config.read_text().replace("pasted-here", "other"))
    expect(page.locator("#standing .tag")).to_have_text(["unconfirmed", "tools withheld", "configured: auto"])
    expect(page.locator("#tools .auto")).to_have_count(0)


def test_a_remote_servers_query_is_not_shown(warden, agent, upstream, web):
    warden.config.write_text(table("[[server]]", name="far", url=f"{upstream.url}/mcp?team=pasted-here", approval="auto"))
    for path in ("/presets", "/presets/server/far"):
        page = web.open(path)
        expect(page.locator("main")).to_contain_text(f"{upstream.url}/mcp")
        assert "pasted-here" not in page.content()
