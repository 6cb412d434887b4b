"""The minimal agent, with a browser. Its model must take pictures, and its image have Chromium."""

import functools
import subprocess
from typing import Any

from chromium import COMMAND, Page
from loop import MAX_OUTPUT, bash, work

SETTLE_THEN_READ = "new Promise(done => setTimeout(done, 300)).then(() => document.body.innerText)"
pictures: list[str] = []


@functools.cache
def page() -> Page:
    pipe = subprocess.PIPE
    command = ["setpriv", "--pdeathsig", "KILL", *COMMAND]
    return Page(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))


def look() -> str:
    text = page().evaluate(SETTLE_THEN_READ)
    pictures.append(page().screenshot())
    thrown = [it["exceptionDetails"] for it in page().seen("Runtime.exceptionThrown")]
    errors = [it.get("exception", {}).get("description", it["text"]) for it in thrown]
    return f"Errors: {errors}\nText:\n{text}"[:MAX_OUTPUT]


def open_page(url: str, width: str) -> str:
    """Opens a URL, such as file:///app/index.html, in a window so many pixels wide."""
    page().open(url, int(width))
    return look()


def click(selector: str) -> str:
    """Scrolls to the first element that matches a CSS selector, and clicks it."""
    page().click(selector)
    return look()


def fill(selector: str, text: str) -> str:
    """Replaces the text of a field."""
    page().fill(selector, text)
    return look()


def press(key: str) -> str:
    """Presses Enter, Escape, Tab or Backspace."""
    page().press(key)
    return look()


def latest_picture() -> list[Any]:
    """In Chat Completions, only a user's message can hold a picture."""
    urls = [f"data:image/png;base64,{it}" for it in pictures[-1:]]
    pictures.clear()
    return [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": it}}]}
        for it in urls
    ]


if __name__ == "__main__":
    work([bash, open_page, click, fill, press], latest_picture)
