"""A slow link in front of a server on loopback. It keeps real time, and models neither loss nor TCP's slow start."""

import queue
import socket
import threading
import time
from contextlib import suppress

UPLINK_BYTES_PER_S = 20_000_000 / 8
ROUND_TRIP_S = 0.040


class Link:
    def __init__(self, server_port: int) -> None:
        self._server_port, self._listener = server_port, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.uploaded = 0  # bytes
        self._free_at, self._lock = 0.0, threading.Lock()  # all connections share the uplink
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            client = self._listener.accept()[0]
            server = socket.create_connection(("127.0.0.1", self._server_port))
            for source, sink in ((client, server), (server, client)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                in_flight = queue.SimpleQueue[tuple[float, bytes]]()
                threading.Thread(target=self._take, args=(source, in_flight, source is client), daemon=True).start()
                threading.Thread(target=_deliver, args=(in_flight, sink), daemon=True).start()

    def _take(self, source: socket.socket, in_flight: queue.SimpleQueue[tuple[float, bytes]], upward: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 18):
                left_at = time.monotonic()
                if upward:
                    with self._lock:
                        left_at = self._free_at = max(left_at, self._free_at) + len(data) / UPLINK_BYTES_PER_S
                        self.uploaded += len(data)
                in_flight.put((left_at + ROUND_TRIP_S / 2, data))
        in_flight.put((0, b""))


def _deliver(in_flight: queue.SimpleQueue[tuple[float, bytes]], sink: socket.socket) -> None:
    with suppress(OSError):
        for due, data in iter(in_flight.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
