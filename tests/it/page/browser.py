"""Usage: browser.py PAGE CHECK...

Runs the named checks on a review page in headless Chromium. Every check also fails if the page
asks for anything but itself, logs an error, or opens a dialog.
"""

import shutil
import sys
import time
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 120_000


def press(page: Page, keys: str) -> None:
    for key in keys.split():
        page.keyboard.press(key)


def panes(page: Page) -> list[str]:
    return page.eval_on_selector_all(".pane", "panes => panes.map(pane => pane.id)")


def show(page: Page, pane: str) -> None:
    page.evaluate("id => { location.hash = id }", pane)
    expect(page.locator(f'[id="{pane}"]')).to_be_visible()


def keyboard(page: Page) -> None:
    focused, files = page.locator(":focus"), page.locator(".file:visible")
    expect(page.locator(".card:visible")).to_have_count(5)
    press(page, "] ] ]")
    expect(page.locator("h1:visible")).to_contain_text("Paginate the order list")
    press(page, "j")
    expect(focused).to_contain_text("docs/api.md")
    press(page, "j o")
    expect(focused).to_contain_text("src/orders.rs")
    expect(page.locator(".note:visible")).to_have_count(0)
    press(page, "n")
    expect(focused).to_contain_text("A size of 0")
    expect(focused).to_be_in_viewport()
    press(page, "i n")
    expect(page.locator(".switch [aria-current]")).to_have_text("Since round 1")
    expect(page.locator(".note:visible")).to_have_count(2)
    press(page, "/ a p i Enter")
    expect(files).to_have_count(1)
    press(page, "v")
    page.reload()
    expect(page.locator(".file.viewed:visible")).to_contain_text("docs/api.md")
    press(page, "l")
    expect(page.locator(".document:visible")).to_contain_text("wait too long")
    page.go_back()
    expect(files).to_have_count(2)
    press(page, "?")
    expect(page.locator("dialog")).to_be_visible()
    press(page, "Escape g")
    page.locator(".card", has_text="schema").click()
    expect(page.locator("h1:visible")).to_contain_text("Index orders")


def layouts(page: Page) -> None:
    show(page, "goal.orders.round-1")

    def offset() -> tuple[float, float]:
        old, new = (page.locator(f".line.{side}:visible").first.bounding_box() for side in ("old", "new"))
        return new["x"] - old["x"], new["y"] - old["y"]

    assert page.evaluate("scrollY") == 0, "a tab opens with the goal's name in view"
    across, down = offset()
    assert across > 300 and down == 0, "a wide screen starts side by side"
    press(page, "s")
    across, down = offset()
    assert across == 0 and down > 0, "unified rows are stacked"
    expect(page.locator(".line:visible", has_text="Finds one order")).to_have_count(1)


def themes(page: Page) -> None:
    body, light, dark = page.locator("body"), "rgb(255, 255, 255)", "rgb(20, 23, 28)"
    expect(body).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    press(page, "t")
    expect(body).to_have_css("background-color", light)
    page.reload()
    expect(body).to_have_css("background-color", light)


def narrow(page: Page) -> None:
    page.set_viewport_size({"width": 360, "height": 700})
    for pane in panes(page):
        show(page, pane)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, f"{pane} scrolls sideways"


def without_script(page: Page) -> None:
    expect(page.locator(".line.new", has_text="page.size.min(100)").first).to_be_visible()
    expect(page.locator('[id="goal.orders.brief"]')).to_be_visible()


def inert(page: Page) -> None:
    for pane in panes(page):
        show(page, pane)
        page.evaluate("document.querySelectorAll('.on > details').forEach(details => details.open = true)")
        expect(page.locator(f'[id="{pane}"]')).to_contain_text("window.obeyed=1")
    expect(page.locator("noscript")).to_have_count(0)
    expect(page.locator("body :is(script, style, img, [onerror], a:not([href^='#']))")).to_have_count(0)
    assert page.evaluate("window.obeyed") is None
    assert "\u202e" not in page.locator("body").text_content()


def thousands(page: Page) -> None:
    started = time.monotonic()
    page.goto("about:blank")
    page.goto(Path(sys.argv[1]).as_uri() + "#goal.g")
    expect(page.locator(".line").first).to_be_visible()
    print(f"5,000 files opened in {time.monotonic() - started:.1f} s")
    assert page.locator(".file").count() == page.locator("#files a").count() == 5000
    assert page.locator(".line").count() < 500, "folded files are not built until they are opened"
    expect(page.locator(".totals")).to_contain_text("5000 files, 4940 folded")
    page.locator("#filter").fill("f999.py")
    press(page, "Enter o")
    expect(page.locator(".file:not([hidden]) .line.new")).to_have_text("    return 999 + 1")


def run(browser: Browser, address: str, check: str) -> None:
    scripted = check != "without_script"
    size = {"width": 1440, "height": 800}
    with browser.new_context(viewport=size, java_script_enabled=scripted, offline=True) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        faults: list[object] = []
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.goto(address)
        try:
            globals()[check](page)
        finally:
            assert not faults, f"{check}: {faults}"


def main() -> None:
    chromium = shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    expect.set_options(timeout=PATIENCE_MS / 4)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        for check in sys.argv[2:]:
            run(browser, Path(sys.argv[1]).as_uri(), check)


if __name__ == "__main__":
    main()
