"""A web service on loopback, to see what a notebook sends and in which order."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(" ".join(self.server.posts).encode())

    def do_POST(self):
        self.server.posts.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.do_GET()

    def log_message(self, *arguments):
        pass


class Board(ThreadingHTTPServer):
    """POST adds its body to `posts`. Both POST and GET answer with all of them."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts = []
        self.address = f"http://127.0.0.1:{self.server_port}"


@pytest.fixture
def board():
    with Board() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
