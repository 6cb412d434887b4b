"""One page of a headless Chromium, driven by the DevTools protocol over a pair of pipes."""

import json
import subprocess
from typing import Any

# Chromium wants the pipes as 3 and 4. Its own sandbox cannot start inside a trial's.
START = (
    'HOME=$(mktemp -d) && exec chromium --user-data-dir="$HOME" --headless --no-sandbox'
    " --disable-gpu --disable-dev-shm-usage --remote-debugging-pipe 3<&0 4>&1 </dev/null >&2"
)
COMMAND = ["bash", "-c", START]
KEYS = {"Tab": 9, "Enter": 13, "Escape": 27, "Backspace": 8}


class BrowserError(Exception):
    pass


class Page:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        """`process` runs COMMAND, with pipes for its input and output."""
        assert process.stdin and process.stdout
        self.to_browser, self.from_browser = process.stdin, process.stdout
        self.calls = 0
        self.events: list[Any] = []
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def send(self, method: str, **params: Any) -> int:
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params, **self.session}
        self.to_browser.write(json.dumps(message).encode() + b"\0")
        self.to_browser.flush()
        return self.calls

    def receive(self) -> Any:
        data = bytearray()
        while (byte := self.from_browser.read(1)) != b"\0":
            if not byte:
                raise BrowserError("Chromium has ended, or is not in this image")
            data += byte
        message = json.loads(data)
        if "method" in message:
            self.events.append(message)
        if message.get("method") == "Page.javascriptDialogOpening":
            self.send("Page.handleJavaScriptDialog", accept=True)
        return message

    def call(self, method: str, **params: Any) -> Any:
        number = self.send(method, **params)
        while (message := self.receive()).get("id") != number:
            pass
        if "error" in message:
            raise BrowserError(message["error"]["message"])
        return message["result"]

    def seen(self, method: str) -> list[Any]:
        """The events of one kind since the page was opened."""
        return [it["params"] for it in self.events if it["method"] == method]

    def open(self, url: str, width: int = 1280) -> None:
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        # By way of a blank page, since a move within one document loads nothing.
        for address in ("about:blank", url):
            self.events.clear()
            if error := self.call("Page.navigate", url=address).get("errorText"):
                raise BrowserError(f"{address}: {error}")
            while not self.seen("Page.loadEventFired"):
                self.receive()

    def evaluate(self, script: str) -> Any:
        """Runs apart from the page's scripts, so they cannot redefine what it calls."""
        frame = self.call("Page.getFrameTree")["frameTree"]["frame"]["id"]
        world = self.call("Page.createIsolatedWorld", frameId=frame)["executionContextId"]
        options = {"contextId": world, "returnByValue": True, "awaitPromise": True}
        answer = self.call("Runtime.evaluate", expression=script, **options)
        if "exceptionDetails" in answer:
            raise BrowserError(answer["result"].get("description", "the script failed"))
        return answer["result"].get("value")

    def click(self, selector: str) -> None:
        """With the mouse, so whatever covers the element gets the click."""
        x, y = self.evaluate(f"""{{
            const element = document.querySelector({json.dumps(selector)});
            if (!element?.checkVisibility()) throw Error("no visible element matches");
            element.scrollIntoView({{block: "center", behavior: "instant"}});
            const box = element.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2]
        }}""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def fill(self, selector: str, text: str) -> None:
        field = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{field}.focus(); {field}.select()")
        self.press("Backspace")
        self.call("Input.insertText", text=text)

    def press(self, key: str) -> None:
        event = {"key": key, "code": key, "windowsVirtualKeyCode": KEYS[key]}
        text = "\r" if key == "Enter" else ""
        self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def screenshot(self) -> str:
        """A PNG, in base64."""
        return str(self.call("Page.captureScreenshot")["data"])
