"""Open a page in the Chromium that is on PATH."""

import shutil
from contextlib import contextmanager
from pathlib import Path

_PROBLEMS = """() => {
    const wide = [document.documentElement, ...document.querySelectorAll('.es-table')]
        .filter(each => each.scrollWidth > each.clientWidth + 1)
        .map(each => 'scrolls sideways: ' + each.innerText.slice(0, 60));
    const cut = [...document.querySelectorAll('svg text')].filter(text => {
        const own = text.getBoundingClientRect(), chart = text.closest('svg').getBoundingClientRect();
        return own.width && (own.left < chart.left - 2 || own.right > chart.right + 2);
    }).map(text => 'cut off: ' + text.textContent);
    const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (let text; text = texts.nextNode();) {
        if (text.parentElement.closest('svg, pre')) continue;
        const isProse = !text.parentElement.closest('td, th, .es-tile, .es-title');
        // A word of over 36 letters cannot fit on a phone. In prose, a line may end at a hyphen outside a slice's name.
        for (const word of text.data.matchAll(/\\S+/g)) {
            if (word[0].length > 36 || (isProse && !word[0].includes('=') && /[^\\w.,:;()]/.test(word[0]))) continue;
            const range = new Range();
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            const tops = [...range.getClientRects()].filter(each => each.width).map(each => each.top);
            if (Math.max(...tops) - Math.min(...tops) > 5) broken.push('broken: ' + word[0]);
        }
    }
    return [...wide, ...cut, ...new Set(broken)];
}"""


@contextmanager
def browser_tab():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "These tests need Chromium on PATH: run make test-browser."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_page()


def check_page(path):
    """No console error, dialog, request, sideways scrolling, cut-off label or broken word, at any screen's width."""
    address, problems = Path(path).resolve().as_uri(), []
    with browser_tab() as tab:
        tab.on("console", lambda message: problems.append(message.text))
        tab.on("pageerror", lambda error: problems.append(str(error)))
        tab.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda request: request.url == address or problems.append(request.url))
        for width in (390, 400, 700, 1200):
            tab.set_viewport_size({"width": width, "height": 800})
            tab.goto(address)
            tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert tab.locator("h1").is_visible()
            problems += [f"{width} px, {problem}" for problem in tab.evaluate(_PROBLEMS)]
    assert not problems, problems
