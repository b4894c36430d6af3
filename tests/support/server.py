"""A loopback mirror that can misbehave."""

import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Server:
    """Serves a folder. `faults` maps the end of a path to what to do, in turn, in place of answering."""

    def __init__(self, folder, certificate=None):
        self.folder, self.faults, self.requests, self.ranges = Path(folder), {}, [], True
        self.bytes_sent, self.headers = 0, {}
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self._http.handle_error = lambda *_: None  # clients are killed on purpose
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def asked_for(self, ending):
        """The headers of each request for such a path."""
        return [headers for path, headers in self.requests if path.endswith(ending)]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, name = self.server.owner, unquote(urlsplit(self.path).path)
        server.requests.append((name, dict(self.headers)))
        path = server.folder / name.lstrip("/")
        queue = next((queue for ending, queue in server.faults.items() if name.endswith(ending) and queue), None)
        if queue:
            queue.pop(0)(self, path)
        else:
            self.serve(path)

    def do_HEAD(self):
        path = self.server.owner.folder / unquote(urlsplit(self.path).path).lstrip("/")
        self.reply(
            200 if path.is_file() else 404, headers={"Content-Length": path.stat().st_size if path.is_file() else 0}
        )

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **self.server.owner.headers, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def serve(self, path, limit=None):
        if (path / "index.html").is_file():
            path /= "index.html"
        elif path.is_dir():
            links = "".join(f'<a href="{child.name}">{child.name}</a>' for child in path.iterdir())
            return self.reply(200, f"<!DOCTYPE html><html>{links}</html>".encode(), {"Content-Type": "text/html"})
        if not path.is_file():
            return self.reply(404)
        size = path.stat().st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")) if self.server.owner.ranges else None
        start = int(asked.group(1)) if asked else 0
        if asked and start >= size:
            return self.reply(416, headers={"Content-Range": f"bytes */{size}"})
        end = min(size, int(asked.group(2)) + 1) if asked and asked.group(2) else size
        span = {"Content-Range": f"bytes {start}-{end - 1}/{size}"} if asked else {}
        span |= {"Content-Type": "text/html"} if path.suffix == ".html" else {}
        self.reply(206 if asked else 200, headers={"Content-Length": end - start, **span})
        with path.open("rb") as file:
            file.seek(start)
            left = end - start if limit is None else limit
            while left and (chunk := file.read(min(left, 1 << 20))):
                self.server.owner.bytes_sent += len(chunk)  # first, or the client could finish before it is counted
                self.wfile.write(chunk)
                left -= len(chunk)
        return None


def drop_after(count):
    return lambda handler, path: handler.serve(path, limit=count)


def answer(status, body=b"", **headers):
    return lambda handler, _: handler.reply(status, body, {name.replace("_", "-"): v for name, v in headers.items()})


def hold_until(event):
    return lambda handler, path: (event.wait(30), handler.serve(path))
