"""Every page, in Chromium: by keyboard, in both colour schemes, and at a phone's width."""

import pytest
from playwright.sync_api import expect

from support.common import http_preset
from support.guarded import Scripted

# The lowest contrast of any text, by WCAG's formula. A canvas blends the backgrounds behind it.
LOWEST_CONTRAST = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const luminance = (colours) => {
        for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
        const linear = (value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
        const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => linear(value / 255));
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const behind = (element) => element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
    const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
    return Math.min(...[...document.querySelectorAll("#page *")].filter(hasText).map((element) => {
        const ratio = luminance([getComputedStyle(element).color]) / luminance(behind(element));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


@pytest.fixture
def every_page(warden, upstream):
    long_name = "a-preset-with-a-very-long-name-" + "w" * 30
    server = Scripted(warden, http_preset(upstream.url) + http_preset(upstream.url, long_name))
    client, agent = server.connect(), warden.serve(client="W" * 100)
    client.tools(), client.use("search"), agent.http("/ok/" + "x" * 2000, "POST")
    upstream.answer(status=500)
    agent.http(), agent.http("/no/" + "y" * 60, preset=long_name)
    warden.run("preset", "revoke", long_name)
    *_, long, _, refused = warden.calls()
    return ["/", "/runs", f"/runs/{refused['run']}", f"/calls/{refused['id']}", f"/calls/{long['id']}", "/presets",
            f"/presets/{long_name}", "/presets/server/wiki", f"/audit?run={refused['run']}", "/nowhere"]


def test_every_page_is_legible_in_both_schemes_and_fits_a_phone(every_page, web):
    web.page.set_viewport_size({"width": 375, "height": 700})
    for path in every_page:
        page, backgrounds = web.open(path), set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(LOWEST_CONTRAST) >= 4.5, (path, scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2 and page.evaluate("document.documentElement.scrollWidth") <= 375, path


def test_tab_reaches_every_control_in_order_and_shows_where_it_is(every_page, web):
    for path in every_page:
        page = web.open(path)
        expect(page.locator("#unchecked")).to_have_count(0)
        for control in page.locator("a, button, select, summary, input:not([type=hidden])").all():
            page.keyboard.press("Tab")
            assert control.evaluate("it => it === document.activeElement && getComputedStyle(it).outlineStyle === 'solid'"), path
    page = web.open("/runs")
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_contain_text("Run of")
