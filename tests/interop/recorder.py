"""A proxy on the loopback that keeps the traffic of one relay."""

import socket
import threading
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Exchange:
    route: tuple[str, str]
    headers: dict[str, str]
    request: bytes
    status: int
    answer: bytes


class Recorder(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.exchanges: list[Exchange] = []
        # Bound but not listening, which keeps the port for the relay and from everyone else.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.relay_port: int = self._reserved.getsockname()[1]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        self._reserved.close()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Recorder

    def relay(self) -> None:
        request = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        connection = HTTPConnection("127.0.0.1", self.server.relay_port)
        connection.request(self.command, self.path, request, headers)
        response = connection.getresponse()
        answer = response.read()
        connection.close()
        # A presigned URL is S3's, and no route.
        if "X-Amz-Signature" not in self.path:
            route = (self.command, self.path)
            self.server.exchanges.append(Exchange(route, headers, request, response.status, answer))
        self.send_response_only(response.status)
        for name in ("cache-control", "etag"):
            if value := response.getheader(name):
                self.send_header(name, value)
        self.send_header("content-length", str(len(answer)))
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PUT = relay  # noqa: N815
