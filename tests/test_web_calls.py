"""The page, in Chromium: calls, runs, counts and searches."""

import re
import threading

from playwright.sync_api import expect

from support.common import eventually, http_preset
from support.upstream import reply
from test_audit import sql


def add_old_refusals(warden, count, session="'s'"):
    sql(warden, f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
        INSERT INTO records (created_at, kind, preset, action, summary, decision, outcome_kind, outcome_data, session, hash)
        SELECT '2020-01-01T00:00:00.000Z', 'call', 'api', 'proxy_http', 'GET /row/' || i, 'refused', 'err', 'no', {session}, x'' FROM n""")


def paths(rows):
    return [re.search(r"/(ok|no|row)\S*", text)[0] for text in rows.locator(".summary").all_inner_texts()]


def test_a_refusal_has_its_whole_reason_and_a_line_that_allows_it(warden, upstream, web):
    rules = [f"GET /repos/[^/]+/[^/]+/a-rather-long-name-{number}" for number in range(17)]
    agent = warden.set_up(http_preset(upstream.url, allowed_methods=None, allowed_paths=None, rules=rules)).serve()
    agent.http("/repos/acme/shop/hooks")
    [call], page = warden.calls(), web.open()
    page.get_by_role("link", name="/repos/acme/shop/hooks").click()
    assert len(call["outcome_data"]) > 200
    expect(page.locator("#reason p")).to_have_text(call["outcome_data"])
    page.get_by_role("button", name="Copy").press("Enter")
    expect(page.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == call["cure"] and call["cure"].startswith("mcp-warden preset allow api")


def test_a_waiting_call_leads_the_overview_and_its_page_says_who_approved(warden, desktop, upstream, web):
    agent = warden.set_up(http_preset(upstream.url, approval="prompt", approval_window_seconds=300)).serve()
    desktop.presses, page = None, web.open()
    agent.http("/no")
    ident = agent.start_http("/ok/deploy", "POST", body={"note": "for the prompt alone"})
    expect(page.locator("section").first).to_contain_text(re.compile("Waiting for your answer.*/ok/deploy", re.S))
    assert "for the prompt alone" not in page.content()
    desktop.press(desktop.next_open(), "Approve for 5m")
    agent.result(ident), agent.http("/ok/later", "POST")
    expect(page.locator("#waiting")).to_have_count(0)
    page.locator("#latest").get_by_role("link", name="/ok/later").click()
    page.get_by_role("link", name="the owner, with the window").click()
    expect(page.locator("#summary")).to_contain_text("/ok/deploy")
    expect(page.locator("dt:text('Approved by') + dd")).to_have_text("the owner (desktop)")


def test_each_count_leads_to_just_the_rows_that_it_counts(warden, upstream, web):
    agent = warden.set_up(http_preset(upstream.url) + http_preset(upstream.url, "other")).serve()
    add_old_refusals(warden, 41)
    agent.http("/no", preset="other"), agent.http("/ok", "POST")
    for _ in range(60):
        agent.http("/no")
    upstream.answer(status=500)
    agent.http()
    for place, label in [("#refusals", "other: 1"), ("#refusals", "api: 60"), *(("#chart", it) for it in ("refused 61", "auto 1", "failed 1", "writes 1"))]:
        page, count = web.open(), int(label.split()[1])
        page.locator(place).get_by_role("link", name=label, exact=True).click()
        expect(page.locator("#extent")).to_contain_text(re.compile(f"^{count} rows?,"))
        page.get_by_role("button", name="Filter").click()
        expect(page.locator(".call")).to_have_count(min(count, 50))


def test_calls_that_hang_or_fail_stand_out_and_can_be_listed(warden, upstream, web):
    agent = warden.set_up(http_preset(upstream.url, timeout_seconds=1) + http_preset(upstream.url, "patient")).serve()
    released = threading.Event()

    def respond(request):
        what = request.target.rpartition("/")[2]
        if what == "hang":
            released.wait()
        return [] if what == "drop" else reply(status=int(what) if what.isdigit() else 503)
    upstream.respond, page = respond, web.open()
    for what in ("hang", "drop", "401", "500", "200"):
        agent.http(f"/ok/{what}")
    ident = agent.start_http("/ok/still/hang", preset="patient")
    expect(page.locator("#running .call")).to_contain_text(re.compile("running.*/ok/still/hang", re.S))
    expect(page.locator("#failures .call .tag")).to_have_text(["failed 500", "failed 401", "failed", "failed"])
    released.set()
    agent.result(ident)
    expect(page.locator("#failures .call")).to_have_count(5)
    expect(page.locator("#running")).to_have_count(0)
    web.open("/audit?only=calls")
    expect(page.locator(".call .auto")).to_have_text(["auto 200"])
    page.get_by_label("Show").select_option("failed"), page.get_by_role("button").click()
    expect(page.locator(".call")).to_have_count(5)
    assert paths(page) == ["/ok/still/hang", "/ok/500", "/ok/401", "/ok/drop", "/ok/hang"]


def test_a_run_has_its_writes_first_and_then_all_its_calls_in_order(warden, agent, web):
    add_old_refusals(warden, 60, session="'run-' || i")
    agent.http("/ok/write", "POST"), agent.http("/no/write", "POST")
    for number in range(50):
        agent.http(f"/ok/{number}")
    page = web.open("/runs")
    expect(page.locator(".run").first).to_contain_text(re.compile("tester.*52 calls.*writes 1.*refused 1", re.S))
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".run")).to_have_count(11)
    web.open().locator("#runs").get_by_role("link", name="tester").click()
    expect(page.locator("h2")).to_have_text(["Writes", "Timeline"])
    assert paths(page.locator("#writes")) == ["/ok/write"] and paths(page.locator("#timeline")) == [f"/ok/{number}" for number in range(50)]
    page.get_by_role("link", name="Earlier calls").click()
    expect(page.locator("#timeline .call")).to_have_count(2)
    assert paths(page.locator("#timeline")) == ["/ok/write", "/no/write"]


def test_a_search_takes_words_in_any_case_and_the_tools_name(agent, web):
    agent.http("/ok/payroll/march"), agent.http("/ok/Ärger"), agent.call("db_query", preset_name="api", query_name="q")
    page = web.open("/audit")
    for words, found in [("payroll ", "payroll"), ("MARCH payroll", "payroll"), ("ärger", "Ärger"), ("db_query", "db_query")]:
        page.get_by_label("Search").fill(words)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator(".call")).to_have_text([re.compile(found)])


def test_filters_search_and_paging_over_many_rows(warden, agent, web):
    agent.http("/ok/needle_100%25")
    add_old_refusals(warden, 100_000)
    page = web.open("/audit")
    rows = page.locator(".call")
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(rows.first).to_contain_text("/row/99950")
    page.get_by_label("Search").fill("NEEDLE_100%"), page.get_by_label("Decision").select_option("auto"), page.get_by_role("button").click()
    expect(rows).to_have_count(1)
    agent.http("/ok/other"), agent.http("/ok/needle_100%25")
    expect(rows).to_have_count(2)
    expect(web.open(f"/audit?session={warden.audit()[0]['session']}&decision=refused,auto").locator(".call")).to_have_count(3)


def test_a_search_that_stops_says_where_and_goes_on_from_there(warden, agent, web):
    add_old_refusals(warden, 30_000)
    # `from` stops it on any machine, and the time limit may stop it sooner.
    page, found = web.open("/audit?q=/row/ 0000&from=25000"), []
    further = page.get_by_role("link", name="Look further back")
    expect(page.locator("#unsearched")).to_contain_text(re.compile(r"back to row \d+, of 2020-01-01.*leaves [\d,]+ older rows unsearched"))
    notice = page.locator("#unsearched").inner_text()
    web.await_refreshes()
    assert page.locator("#unsearched").inner_text() == notice
    while further.count():
        found += paths(page)
        with page.expect_navigation():
            further.click()
    assert found + paths(page) == ["/row/30000", "/row/20000", "/row/10000"]


def test_the_page_follows_a_log_that_is_pruned_or_replaced(warden, desktop, agent, web):
    agent.http("/ok/old"), agent.close()
    page = web.open()
    expect(page.locator("#count-auto")).to_have_text("auto 1")
    eventually(lambda: warden.run("audit", "prune", "--before", "1s") and warden.calls() == [])
    expect(page.locator("#count-auto")).to_have_count(0)
    warden.serve().http("/no"), warden.close()
    expect(page.locator("#count-refused")).to_have_text("refused 1")
    (warden.state / "audit.db").unlink()
    expect(page.locator(".lock")).to_contain_text("LOCKED")
    expect(page.locator("#count-refused")).to_have_count(0)


def test_rows_past_damage_are_shown_with_a_warning(warden, agent, web):
    add_old_refusals(warden, 20_000)
    agent.http("/ok/newest"), agent.close()
    with (warden.state / "audit.db").open("r+b") as log:
        log.seek(log.read().index(b"GET /row/10000refused") // 4096 * 4096)
        log.write(bytes(4096))
    page = web.open()
    expect(page.locator("#state")).to_contain_text("The log is damaged")
    expect(page.locator("#latest .call").first).to_contain_text("/ok/newest")


def test_a_log_that_cannot_be_read_does_not_look_empty(warden, agent, web):
    agent.close()
    (warden.state / "audit.db").write_bytes(b"not a database" * 1000)
    for path in ("/", "/runs", "/runs/any", "/audit", "/calls/1"):
        expect(web.open(path).locator("#problem")).to_contain_text("the audit log cannot be read")


def test_right_to_left_segments_keep_their_order_and_long_text_is_folded(warden, agent, web):
    segments, long_path = ["אחד", "123456", "שתיים", "ثلاثة", "654321"], "/ok/" + "x" * 1992 + "/end"
    agent.http("/no/" + "/".join(segments)), agent.http(long_path)
    mixed, long = warden.calls()
    lefts_of = """(element, words) => words.map(word => {
        const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
        while (texts.nextNode() && !texts.currentNode.data.includes(word));
        const start = texts.currentNode.data.indexOf(word);
        range.setStart(texts.currentNode, start), range.setEnd(texts.currentNode, start + word.length);
        return range.getBoundingClientRect().left;
    })"""
    for path, place in [("/audit", f"#calls-{mixed['id']} .summary"), (f"/calls/{mixed['id']}", "#summary"), (f"/calls/{mixed['id']}", "dt:text('Path') + dd")]:
        lefts = web.open(path).locator(place).evaluate(lefts_of, segments)
        assert lefts == sorted(set(lefts))

    page = web.open("/audit")
    assert page.locator(f"#calls-{long['id']}").bounding_box()["height"] < 120
    page.locator(f"#calls-{long['id']} .summary").click()
    whole = page.locator("#summary").get_by_text(long_path)
    expect(whole).to_be_hidden()
    page.locator("#summary summary").press("Enter")
    web.await_refreshes()
    expect(whole).to_be_visible()
