"""One user's hands on a page, in Chromium or in Firefox.

Playwright cannot drive a stock Firefox, so that one is spoken to in WebDriver BiDi.
"""

import json
import re
import subprocess
import time
from contextlib import ExitStack

from websockets.sync.client import connect

HEIGHTS = {1366: 768, 768: 1024, 375: 667}
_KEYS = {"Delete": "\ue017", "ArrowLeft": "\ue012", "ArrowUp": "\ue013"}
_KEYS |= {"ArrowRight": "\ue014", "ArrowDown": "\ue015"}
_IS_LOADED = "!document.querySelector('#file').value"
_FIND = (
    """[...document.querySelectorAll({})].filter((e) => {} === null || e.textContent === {})[0]"""
)


class Tab:
    """Clicks go to a place on the screen, so they miss what has moved or is covered."""

    def text(self, selector):
        return self.run(f"document.querySelector({json.dumps(selector)}).textContent")

    def texts(self, selector):
        return self.run(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent)"
        )

    def box(self, selector, text=None):
        return self.run(f"{self._find(selector, text)}.getBoundingClientRect().toJSON()")

    def spot(self, selector, text=None, at=(0.5, 0.5)):
        if selector != "#frame":
            self.run(f"{self._find(selector, text)}.scrollIntoView({{block: 'nearest'}}) ?? 0")
        box = self.box(selector, text)
        return round(box["x"] + at[0] * box["width"]), round(box["y"] + at[1] * box["height"])

    def choose(self, question, text, count=1):
        self.hit(self.spot(f"section:nth-child({question + 1}) button", text), count)

    def push(self, selector):
        self.hit(self.spot(selector))

    def keys(self, *keys):
        for key in keys:
            self.press(key)

    def _find(self, selector, text):
        return _FIND.format(json.dumps(selector), json.dumps(text), json.dumps(text))


class ChromiumTab(Tab):
    def __init__(self, browser, width, downloads):
        self.is_touch = width < 1000
        size = {"width": width, "height": HEIGHTS[width]}
        self._context = browser.new_context(
            offline=True, viewport=size, has_touch=self.is_touch, is_mobile=self.is_touch
        )
        self.page = self._context.new_page()
        self._touch = self._context.new_cdp_session(self.page)
        self._downloads = downloads
        self.faults = []
        self.page.on("pageerror", self.faults.append)
        self.page.on("requestfailed", self.faults.append)

    def open(self, path):
        self.page.goto(path.as_uri())

    def run(self, expression):
        return self.page.evaluate(expression)

    def press(self, key):
        self.page.keyboard.press(key)

    def hit(self, spot, count=1):
        if not self.is_touch:
            return self.page.mouse.click(*spot, click_count=count)
        for _ in range(count):
            self.page.touchscreen.tap(*spot)

    def drag(self, *strokes):
        """Each stroke is one finger's start and end."""
        starts, ends = zip(*strokes, strict=True)
        if self.is_touch:
            for kind, spots in (("touchStart", starts), ("touchMove", ends), ("touchEnd", ())):
                points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(spots)]
                self._touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            return
        self.page.mouse.move(*starts[0])
        self.page.mouse.down()
        self.page.mouse.move(*ends[0])
        self.page.mouse.up()

    def scroll(self, spot, pixels):
        self.page.mouse.move(*spot)
        self.page.mouse.wheel(0, pixels)
        self.run("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def export(self):
        with self.page.expect_download() as download:
            self.push("#export")
        download.value.save_as(path := self._downloads / download.value.suggested_filename)
        return path

    def load(self, path):
        self.page.set_input_files("#file", path)
        self.page.wait_for_function(f"{_IS_LOADED} || document.querySelector('dialog').open")

    def close_dialog(self, button):
        self.hit(self.spot("dialog button", button))
        self.page.wait_for_function(_IS_LOADED)

    def close(self):
        self._context.close()


class Firefox:
    def __init__(self, executable, profile):
        # It stays off the network, whatever it would like to fetch at its start.
        (profile / "user.js").write_text('user_pref("network.dns.disabled", true);\n')
        command = [executable, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
        self._process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self._stack = ExitStack()
        address = next(filter(None, (re.search(r"ws://\S+", s) for s in self._process.stderr)))
        self._socket = self._stack.enter_context(connect(f"{address[0]}/session", proxy=None))
        self.events = []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded", "browsingContext.downloadEnd"])

    def send(self, method, **parameters):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        while (reply := json.loads(self._socket.recv(timeout=60)))["type"] == "event":
            self.events.append(reply["params"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def close(self):
        self._stack.close()
        self._process.terminate()
        self._process.communicate()


class FirefoxTab(Tab):
    def __init__(self, browser, width, downloads):
        self.is_touch = width < 1000
        self._browser = browser
        browser.events.clear()
        self._user = browser.send("browser.createUserContext")["userContext"]
        self._id = browser.send("browsingContext.create", type="tab", userContext=self._user)
        size = {"width": width, "height": HEIGHTS[width]}
        self._send("browsingContext.setViewport", viewport=size)
        allowed = {"type": "allowed", "destinationFolder": str(downloads)}
        browser.send(
            "browser.setDownloadBehavior", downloadBehavior=allowed, userContexts=[self._user]
        )
        self._downloads = downloads

    @property
    def faults(self):
        return [event for event in self._browser.events if event.get("type") == "javascript"]

    def open(self, path):
        self._send("browsingContext.navigate", url=path.as_uri(), wait="complete")

    def run(self, expression):
        reply = self._browser.send(
            "script.evaluate",
            expression=f"JSON.stringify({expression})",
            target={"context": self._id["context"]},
            awaitPromise=False,
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def press(self, key):
        steps = [{"type": kind, "value": _KEYS.get(key, key)} for kind in ("keyDown", "keyUp")]
        self._act({"type": "key", "id": "keys", "actions": steps})

    def hit(self, spot, count=1):
        self._point([_move(spot), _DOWN, _UP] * count)

    def drag(self, *strokes):
        self._point(*([_move(start), _DOWN, _move(end), _UP] for start, end in strokes))

    def scroll(self, spot, pixels):
        step = {"type": "scroll", "x": spot[0], "y": spot[1], "deltaX": 0, "deltaY": pixels}
        self._act({"type": "wheel", "id": "wheel", "actions": [step]})

    def export(self):
        self._browser.events[:] = self.faults
        self.push("#export")
        done = self._until(lambda: [e for e in self._browser.events if "filepath" in e])
        return self._downloads / done[0]["filepath"]

    def load(self, path):
        locator = {"type": "css", "value": "#file"}
        (node,) = self._send("browsingContext.locateNodes", locator=locator)["nodes"]
        self._send("input.setFiles", element={"sharedId": node["sharedId"]}, files=[str(path)])
        self._until(lambda: self.run(_IS_LOADED))

    def close(self):
        self._browser.send("browser.removeUserContext", userContext=self._user)

    def _until(self, condition):
        for _ in range(1000):
            self.run("0")  # which also reads the events
            if found := condition():
                return found
            time.sleep(0.02)
        raise TimeoutError

    def _point(self, *pointers):
        kind = "touch" if self.is_touch else "mouse"
        source = {"type": "pointer", "parameters": {"pointerType": kind}}
        self._act(*({**source, "id": f"{kind}{n}", "actions": a} for n, a in enumerate(pointers)))

    def _act(self, *sources):
        self._send("input.performActions", actions=sources)

    def _send(self, method, **parameters):
        return self._browser.send(method, context=self._id["context"], **parameters)


_DOWN, _UP = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))


def _move(spot):
    return {"type": "pointerMove", "x": spot[0], "y": spot[1]}
