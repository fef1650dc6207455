"""Drives a headless Chromium through its DevTools protocol, on a pair of pipes."""
import base64
import fcntl
import json
import os
import shutil
import subprocess
import tempfile
import unittest

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--remote-debugging-pipe"]


class Browser:
    def __init__(self, width=1200, height=720):
        program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
        if not program:
            raise unittest.SkipTest("Chromium is not installed")
        self.folder = tempfile.mkdtemp(prefix="thaw-browser-")
        its_input, ours_out = os.pipe()
        ours_in, its_output = os.pipe()

        def take_descriptors_3_and_4():
            for number, end in enumerate([fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (its_input, its_output)], 3):
                os.dup2(end, number)

        self.process = subprocess.Popen(
            [program, *FLAGS, f"--user-data-dir={self.folder}", *(["--no-sandbox"] if os.geteuid() == 0 else [])],
            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, close_fds=False,
            preexec_fn=take_descriptors_3_and_4)
        os.close(its_input)
        os.close(its_output)
        self.requests, self.replies = os.fdopen(ours_out, "wb", 0), os.fdopen(ours_in, "rb", 0)
        self.unread, self.events, self.count, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")
        self.resize(width, height)

    def close(self):
        """Chromium ends when its pipes do."""
        self.requests.close()
        self.process.wait()
        self.replies.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def receive(self):
        while b"\0" not in self.unread:
            more = self.replies.read(1 << 20)
            if not more:
                raise EOFError("Chromium has ended")
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **parameters):
        self.count += 1
        request = {"id": self.count, "method": method, "params": parameters, **self.session}
        self.requests.write(json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.count:
            pass
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    def seen(self, event):
        """The parameters of each such event since the page was opened."""
        return [message["params"] for message in self.events if message["method"] == event]

    def open(self, path):
        self.events.clear()
        loader = self.call("Page.navigate", url=path.as_uri())["loaderId"]
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        while not any(event["name"] == "load" and event["loaderId"] == loader
                      for event in self.seen("Page.lifecycleEvent")):
            self.receive()

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def elements(self, selector):
        """Each one's text, classes, colour and box."""
        return self.evaluate(f"""[...document.querySelectorAll({json.dumps(selector)})].map(element => ({{
            text: element.textContent, classes: [...element.classList],
            colour: getComputedStyle(element).backgroundColor, ...element.getBoundingClientRect().toJSON()}}))""")

    def text(self, selector):
        return self.elements(selector)[0]["text"]

    def point_at(self, element, *events):
        for kind in ("mouseMoved", *events):
            self.call("Input.dispatchMouseEvent", type=kind, button="left" if kind != "mouseMoved" else "none",
                      clickCount=1, x=element["x"] + element["width"] / 2, y=element["y"] + element["height"] / 2)

    def click(self, element):
        self.point_at(element, "mousePressed", "mouseReleased")

    def type(self, text):
        self.call("Input.insertText", text=text)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
