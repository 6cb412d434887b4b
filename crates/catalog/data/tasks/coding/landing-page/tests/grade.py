import contextlib
import json
import time

from chromium import COMMAND, Page
from grading import expect, finish, require, started, test

URL = "file:///app/index.html"
SECTIONS = ["#features", "#pricing", "#faq", "#signup"]
PLANS = [f'[data-plan="{it}"]' for it in ("seed", "sprout", "harvest")]
HELPERS = """
const one = it => document.querySelector(it), all = it => [...document.querySelectorAll(it)];
const shown = it => !!it?.checkVisibility({visibilityProperty: true});
const rgba = colour => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    return [...pen.getImageData(0, 0, 1, 1).data].map(it => it / 255);
};
const luminance = colour => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) => sum + weight *
    (colour[i] <= 0.04045 ? colour[i] / 12.92 : ((colour[i] + 0.055) / 1.055) ** 2.4), 0);
const behind = it => {
    const colour = rgba(getComputedStyle(it).backgroundColor);
    return colour[3] || !it.parentElement ? colour : behind(it.parentElement);
};
const faint = it => {
    const colours = [rgba(getComputedStyle(it).color), behind(it)];
    const [low, high] = colours.map(luminance).sort((a, b) => a - b);
    return colours.some(it => it[3] < 1) || (high + 0.05) / (low + 0.05) < 4.5;
};
const hasText = it => [...it.childNodes].some(it => it.nodeType == 3 && it.data.trim());
"""
stack, pages = contextlib.ExitStack(), []


def visit(width=1280, scheme="light"):
    if not pages:
        pages.append(Page(stack.enter_context(started(*COMMAND, seconds=300))))
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    pages[0].call("Emulation.setEmulatedMedia", features=features)
    pages[0].open(URL, width)
    return pages[0]


def ask(script):
    return pages[0].evaluate(f"{{ {HELPERS} {script} }}")


def becomes(script, wanted, what):
    """Waits out transitions, with room for a busy machine."""
    for _ in range(30):
        if (got := ask(script)) == wanted:
            return
        time.sleep(0.1)
    expect(got, wanted, what)


def sign_up(page, address):
    page.fill("#email", address)
    page.press("Enter")


def menu_is(is_open):
    script = "[shown(one('#menu')), one('#menu-button').ariaExpanded]"
    becomes(script, [is_open, json.dumps(is_open)], "the menu is shown, and aria-expanded")


def form_is(error, done):
    script = """[shown(one('#signup-error')), one('#email').ariaInvalid == 'true',
        shown(one('#signup-done'))]"""
    becomes(script, [error, error, done], "the error is shown, aria-invalid, the thanks are shown")


def prices_are(wanted):
    script = f"{json.dumps(PLANS)}.map(it => one(it + ' .price').textContent.trim())"
    becomes(script, wanted.split(), "prices")


@test
def the_page_has_its_parts():
    visit()
    for script in [
        "document.documentElement.lang && one('meta[name=viewport]')",
        "/loamly/i.test(document.title) && all('h1').length == 1",
        "all('input:not([type=submit], [type=hidden])').every(it => it.labels.length)",
        "one('#signup-error').role == 'alert'",
        *(f"""shown(one('{it}')) && one('#menu a[href="{it}"]')""" for it in SECTIONS),
    ]:
        require(ask(f"!!({script})"), f"not so: {script}")


@test
def it_loads_nothing_and_throws_nothing():
    page = visit()
    page.click("#yearly")
    sign_up(page, "a@b.c")
    form_is(False, True)
    urls = {it["request"]["url"] for it in page.seen("Network.requestWillBeSent")}
    expect({it for it in urls if not it.startswith("data:")}, {URL}, "requests")
    expect(page.seen("Runtime.exceptionThrown"), [], "errors")


@test
def it_never_scrolls_sideways():
    for width in (320, 699, 700, 1280):
        page = visit(width)
        page.fill("#beds", "999")
        sign_up(page, "w" * 120 + "@example.com")
        form_is(False, True)
        script = "const it = document.documentElement; it.scrollWidth <= it.clientWidth"
        becomes(script, True, f"it fits {width} px")


@test
def the_menu_folds_below_700_px():
    for width, wanted in ((700, [True, False]), (699, [False, True])):
        visit(width)
        becomes("['#menu', '#menu-button'].map(one).map(shown)", wanted, f"shown at {width} px")


@test
def the_menu_opens_and_closes():
    page = visit(320)
    menu_is(False)
    for closer in ("#menu-button", None, '#menu a[href="#faq"]'):
        page.click("#menu-button")
        menu_is(True)
        time.sleep(0.4)
        if closer:
            page.click(closer)
        else:
            ask("one('#menu a').focus()")
            page.press("Escape")
            becomes("document.activeElement.id", "menu-button", "the focus")
        menu_is(False)


@test
def plans_are_in_a_row_or_a_column():
    for width, start, end in ((1280, "left", "right"), (320, "top", "bottom")):
        visit(width)
        boxes = ask(f"{json.dumps(PLANS)}.map(it => one(it).getBoundingClientRect().toJSON())")
        a, b, c = sorted(boxes, key=lambda it: it[start])
        require(a[end] <= b[start] + 1 and b[end] <= c[start] + 1, f"at {width} px: {boxes}")


@test
def prices_follow_the_beds():
    page = visit()
    prices_are("$4.90 $19.00 $79.00")
    for bad in ("", "0", "12.5", "1000", "-3"):
        page.fill("#beds", "999")
        prices_are("$2,198.30 $1,502.50 $971.05")
        page.fill("#beds", bad)
        prices_are("$4.90 $19.00 $79.00")


@test
def yearly_prices_round_halves_up():
    page = visit()
    page.click("#yearly")
    prices_are("$4.17 $16.15 $67.15")
    for beds in (3, 4, 11, 13, 15, 62, 66, 70, 999):
        page.fill("#beds", str(beds))
        plans = ((490, 2, 220), (1900, 10, 150), (7900, 60, 95))
        cents = [
            ((base + each * max(0, beds - free)) * 85 + 50) // 100 for base, free, each in plans
        ]
        prices_are(" ".join(f"${it // 100:,}.{it % 100:02}" for it in cents))


@test
def addresses_are_checked():
    page = visit()
    form_is(False, False)
    for bad in ("", "a@b", "a b@c.d", "a@b@c.d", "@b.c", "a@b."):
        sign_up(page, bad)
        form_is(True, False)
        sign_up(page, " ann@example.com ")
        form_is(False, True)
    expect(ask("location.search"), "", "the page's query")


@test
def the_address_is_quoted_as_text():
    sign_up(visit(), "<b>&amp;$&@example.com")
    script = "one('#signup-done').textContent.includes('<b>&amp;$&@example.com')"
    becomes(script, True, "it is quoted exactly")


@test
def text_is_legible_in_both_schemes():
    for scheme in ("light", "dark"):
        page = visit(scheme=scheme)
        becomes("luminance(behind(document.body)) > 0.18", scheme == "light", "the page is light")
        for address, is_valid in (("a", False), ("a@b.c", True)):
            sign_up(page, address)
            form_is(not is_valid, is_valid)
            script = "all('body *').filter(it => shown(it) && hasText(it) && faint(it))"
            becomes(script + ".map(it => it.textContent.trim())", [], f"faint when {scheme}")


with stack:
    finish()
