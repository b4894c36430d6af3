"""A loopback conda channel that is far away and slow: `python -m benchmarks.slow_mirror FOLDER` prints its address."""

import re
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

BYTES_PER_SECOND = 2_000_000  # for each connection
DELAY = 0.1  # before a connection opens, and before each answer
_PIECE = 50_000


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self) -> None:
        time.sleep(DELAY)
        super().setup()

    def log_message(self, *_: object) -> None:
        pass

    def do_HEAD(self) -> None:
        self._start()

    def do_GET(self) -> None:
        path, start, end = self._start()
        began = time.monotonic()
        with suppress(OSError), path.open("rb") as file:
            file.seek(start)
            for sent in range(0, end - start, _PIECE):
                time.sleep(max(0.0, began + sent / BYTES_PER_SECOND - time.monotonic()))
                self.wfile.write(file.read(min(_PIECE, end - start - sent)))

    def _start(self) -> tuple[Path, int, int]:
        time.sleep(DELAY)
        path = Path(sys.argv[1], unquote(self.path).lstrip("/"))
        size = path.stat().st_size if path.is_file() else 0
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")) if size else None
        start, end = (int(asked[1]), min(size, int(asked[2] or size) + 1)) if asked else (0, size)
        self.send_response(206 if asked else 200 if size else 404)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", str(end - start))
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{size}")
        self.end_headers()
        return path, start, end


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
