"""An OpenAI-compatible server on loopback whose replies a test decides."""

import base64
import io
import json
import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image


@dataclass
class Request:
    body: dict
    headers: dict
    path: str
    time: float = field(default_factory=time.monotonic)

    @property
    def question(self):
        return self.body["messages"][0]["content"][1]["text"]

    @property
    def image(self):
        url = self.body["messages"][0]["content"][0]["image_url"]["url"]
        return Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,"))))

    @property
    def is_follow_up(self):
        return len(self.body["messages"]) > 1


def completion(text, chances=None, ending="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": text, **message}}
    choice["finish_reason"] = ending
    if chances:
        rivals = [{"token": token, "logprob": math.log(p)} for token, p in chances.items()]
        choice["logprobs"] = {"content": [{**rivals[0], "top_logprobs": rivals}]}
    return 200, {"choices": [choice]}, {}


def refusal(message, status=400, **more):
    return status, {"error": {"message": message, **more}}, {"retry-after-ms": "1"}


def truthful(request):
    """Says whether the colour in the question is that of the picture's centre."""
    pixel = request.image.getpixel((16, 16))
    colour = ["red", "green", "blue"][pixel.index(max(pixel))]
    return completion("Yes." if colour in request.question else "No")


class ScriptedServer(ThreadingHTTPServer):
    """`script(request)` gives the status, the JSON body and the headers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.lock = truthful, [], threading.Lock()
        self.in_flight = self.most_in_flight = 0
        self.closing = threading.Event()  # what a hanging script waits for
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = Request(
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            self.headers,
            self.path,
        )
        with server.lock:
            server.requests.append(request)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        status, body, headers = server.script(request)
        with server.lock:
            server.in_flight -= 1
        with suppress(OSError):  # the client gave up
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
