"""Open a report from a local file in headless Chromium, and operate its controls."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.skipif(
    not shutil.which("chromium") and not os.environ.get("CI"), reason="needs chromium on PATH"
)
DESKTOP = {"viewport": {"width": 1366, "height": 768}}
PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True}
DIAGRAM = ".diagram svg:visible"
NODE = ".diagram [role=button]:visible"


@pytest.fixture(scope="module")
def open_report(special_symbol_report, tmp_path_factory):
    path = tmp_path_factory.mktemp("browser") / "report.html"
    special_symbol_report.save(path)
    unexpected_events = []

    def open_page(**options):
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", lambda error: unexpected_events.append(error))
        page.on("console", lambda message: unexpected_events.append(message))
        page.on("dialog", lambda dialog: (unexpected_events.append(dialog), dialog.dismiss()))
        page.goto(path.as_uri())
        page.locator(".viewport").scroll_into_view_if_needed()
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or "chromium",
            args=["--disable-gpu", "--disable-software-rasterizer"],
        )
        yield open_page
    assert unexpected_events == []


@pytest.fixture(scope="module")
def desktop_page(open_report):
    return open_report(**DESKTOP)


def check_layout(page):
    """Check that the page does not scroll sideways, and that the text of its charts is legible."""
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    scales = page.locator("figure:not(.diagram) > svg:visible").evaluate_all(
        "(charts) => charts.map((svg) => svg.clientWidth / svg.width.baseVal.value)"
    )
    assert len(scales) >= 5
    assert 0.8 < min(scales) <= max(scales) < 1.4


def get_diagram_box(page):
    return page.locator(DIAGRAM).bounding_box()


def get_viewport_center(page):
    box = page.locator(".viewport").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_page_is_complete_and_legible_without_scripts(open_report):
    page = open_report(java_script_enabled=False, **PHONE)
    assert page.locator("h1").inner_text() == "<b>Mine</b>"
    assert not page.locator(".toolbar").is_visible()
    assert "{{7*7}}" in page.locator(DIAGRAM).text_content()
    symbols = set(page.locator("article code").all_text_contents())
    assert {"</script><script>alert(1)</script>", '"', "=1+1"} <= symbols
    page.evaluate("document.querySelectorAll('details').forEach((x) => x.open = true)")
    check_layout(page)


def test_mouse_zooms_pans_and_selects(desktop_page):
    page = desktop_page
    page.locator("[value=Standard]").check()
    check_layout(page)
    initial = get_diagram_box(page)
    assert initial["height"] < 768 and initial["width"] < 1366
    x, y = get_viewport_center(page)
    page.mouse.move(x, y)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -400)
    page.keyboard.up("Control")
    expect(page.locator(DIAGRAM)).not_to_have_css("width", f"{initial['width']:g}px")
    page.locator("[name=zoomIn]").click()
    zoomed = get_diagram_box(page)
    assert zoomed["width"] > 2 * initial["width"]
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - 50, y)
    page.mouse.up()
    assert get_diagram_box(page)["x"] == pytest.approx(zoomed["x"] - 50, abs=1)
    page.locator("[name=fit]").click()
    assert page.locator(".viewport").evaluate("(x) => x.scrollWidth == x.clientWidth")
    page.locator(f"{NODE}[aria-label*=script]").first.click()
    panel = page.locator(".selection")
    assert "</script><script>alert(1)</script>" in panel.locator("h3").first.inner_text()
    expect(panel.locator("article .histogram").first).to_be_visible()
    expect(panel.locator("article .probability small").first).to_contain_text("–")
    link = panel.locator("a[data-state]").last
    state = link.get_attribute("data-state")
    link.click()
    expect(panel.locator("article h3")).to_contain_text(f"State {state} ")


def test_keyboard_changes_the_level_zooms_pans_and_selects(desktop_page):
    page = desktop_page
    page.locator("[name=level]").nth(-2).focus()
    page.keyboard.press("ArrowRight")
    assert page.locator(NODE).count() == int(page.locator(".tiles b").first.inner_text())
    initial = get_diagram_box(page)
    page.locator(".viewport").focus()
    for key in "+++":
        page.keyboard.press(key)
    zoomed = get_diagram_box(page)
    assert zoomed["width"] == pytest.approx(1.3**3 * initial["width"], rel=0.01)
    page.keyboard.press("ArrowDown")
    assert get_diagram_box(page)["y"] < zoomed["y"]
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".selection h3")).to_contain_text("State 0")
    page.keyboard.press("Escape")
    expect(page.locator(".legend")).to_be_visible()


def test_touch_selects_and_zooms(open_report):
    page = open_report(**PHONE)
    page.locator(NODE).first.tap()
    expect(page.locator(".selection article")).to_be_visible()
    initial = get_diagram_box(page)
    x, y = get_viewport_center(page)
    session = page.context.new_cdp_session(page)
    for event, offset in ("touchStart", 40), ("touchMove", 60), ("touchMove", 80):
        points = [{"x": x - offset, "y": y}, {"x": x + offset, "y": y}]
        session.send("Input.dispatchTouchEvent", {"type": event, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert get_diagram_box(page)["width"] == pytest.approx(2 * initial["width"], rel=0.02)
