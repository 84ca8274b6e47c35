"""A TCP relay between two loopback ports, which fails as networks do."""

import select
import socket
import threading
from contextlib import suppress


class Relay:
    """With `as_proxy` it first answers an HTTP CONNECT, and still relays only to `target_port`."""

    def __init__(self, target_port, as_proxy=False):
        self._target_port, self._as_proxy = target_port, as_proxy
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.port}"
        self.connect_requests = []
        self._clients, self._silenced = [], set()
        self._mode = "open"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut()
        _shut(self._listener)
        self._listener.close()

    def go_silent(self):
        """Connections, old and new, stay open and never carry another byte."""
        self._mode = "silent"
        self._silenced.update(self._clients)

    def cut(self):
        """Closes every connection, and each new one."""
        self._mode = "cut"
        for client in list(self._clients):
            _shut(client)

    def restore(self):
        """New connections work again."""
        self._mode = "open"

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._clients.append(client)
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            if self._mode == "cut":
                return
            if self._mode == "silent":
                self._silenced.add(client)
            if self._as_proxy:
                self.connect_requests.append(client.recv(65536).decode().splitlines()[0])
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", self._target_port)) as server:
                self._carry(client, server)
            while client in self._silenced and client.recv(65536):
                pass

    def _carry(self, client, server):
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(65536)) or client in self._silenced:
                return
            (server if source is client else client).sendall(data)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
