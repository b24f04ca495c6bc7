"""A store that one process serves to the others. Each request and each answer is a line of JSON."""

import contextlib
import io
import json
import os
import socket
import socketserver
import threading
import weakref
from datetime import timedelta
from typing import Any

from .store import DistStoreError, HashStore, Store, wait_until

_PROTOCOL = "pullback-store 1"
_LARGEST_VALUE = 16 << 20
_LONGEST_LINE = 5 * _LARGEST_VALUE  # It has a key, and two values in hexadecimal.
_ARRIVALS = "init/"


def _text(value: bytes | None) -> str | None:
    return None if value is None else value.hex()


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else bytes.fromhex(text)


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, address: tuple[str, int], family: socket.AddressFamily) -> None:
        self.address_family, self.table = family, HashStore()
        super().__init__(address, _Client)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class _Client(socketserver.StreamRequestHandler):
    server: _Server

    def handle(self) -> None:
        # A client that goes away, or sends anything but requests, is dropped.
        with contextlib.suppress(OSError, ValueError, TypeError):
            while line := self.rfile.readline(_LONGEST_LINE):
                self.wfile.write(json.dumps(self._answer(json.loads(line))).encode() + b"\n")

    def _answer(self, request: Any) -> Any:
        match request:
            case ["hello"]:
                return _PROTOCOL
            case ["read", str(key)]:
                return _text(self.server.table._read(key))
            case ["replace", str(key), old, new]:
                return self.server.table._replace(key, _bytes(old), _bytes(new))
            case ["count"]:
                return self.server.table.num_keys()
        raise ValueError(request)


def _stop(server: _Server, process: int) -> None:
    if os.getpid() == process:  # A forked child has no thread that serves.
        server.shutdown()
    server.server_close()


class TCPStore(Store):
    """The master listens on the address of `host_name`, and the others connect to it. Port 0 lets it choose a free one.

    Whoever can reach that address can read and write the store. With `world_size` and `wait_for_workers`, the master
    waits until that many stores have been made, itself included.
    """

    def __init__(
        self,
        host_name: str,
        port: int,
        world_size: int | None = None,
        is_master: bool = False,
        timeout: timedelta = Store.timeout,
        wait_for_workers: bool = True,
        multi_tenant: bool = False,
        master_listen_fd: int | None = None,
        use_libuv: bool = True,
    ) -> None:
        if multi_tenant or master_listen_fd is not None:
            raise NotImplementedError("TCPStore does not support multi_tenant or master_listen_fd")
        self._host, self._port, self.timeout = host_name, port, timeout
        # Connections with no answer outstanding, by process. A request has one to itself.
        self._idle: dict[int, list[io.BufferedRWPair]] = {}
        if is_master:
            self._serve()
        wait_until(self._connect, timeout, f"TCPStore: nothing has listened at {host_name}:{port}")
        if self._ask("hello") != _PROTOCOL:
            raise DistStoreError(f"TCPStore: what listens at {host_name}:{port} is no {_PROTOCOL}")
        self.add(_ARRIVALS, 1)
        if is_master and wait_for_workers and world_size:
            wait_until(
                lambda: self.add(_ARRIVALS, 0) >= world_size, timeout, f"TCPStore: {world_size} workers have not come"
            )

    @property
    def host(self) -> str:
        return self._host

    @property
    def port(self) -> int:
        return self._port

    def _serve(self) -> None:
        try:
            server = _Server((self._host, self._port), socket.AF_INET6 if ":" in self._host else socket.AF_INET)
        except OSError as error:
            raise DistStoreError(f"TCPStore cannot listen at {self._host}:{self._port}: {error}") from None
        self._port = server.server_address[1]
        weakref.finalize(self, _stop, server, os.getpid()).atexit = False

    def _open(self) -> io.BufferedRWPair:
        with socket.create_connection((self._host, self._port), self.timeout.total_seconds() or None) as connection:
            return connection.makefile("rwb")

    def _connect(self) -> bool:
        with contextlib.suppress(OSError):
            self._idle[os.getpid()] = [self._open()]
        return bool(self._idle)

    def _ask(self, *request: str | None) -> Any:
        idle, stream = self._idle.setdefault(os.getpid(), []), None
        with contextlib.suppress(IndexError):
            stream = idle.pop()
        try:
            stream = stream or self._open()
            stream.write(json.dumps(request).encode() + b"\n")
            stream.flush()
            answer = json.loads(stream.readline(_LONGEST_LINE))
        except (OSError, ValueError):
            raise DistStoreError(f"TCPStore: the master at {self._host}:{self._port} does not answer") from None
        idle.append(stream)
        return answer

    def _read(self, key: str) -> bytes | None:
        return _bytes(self._ask("read", key))

    def _replace(self, key: str, old: bytes | None, new: bytes | None) -> bool:
        if new is not None and len(new) > _LARGEST_VALUE:
            raise ValueError(f"TCPStore takes values of up to {_LARGEST_VALUE} bytes, got {len(new)}")
        return self._ask("replace", key, _text(old), _text(new))

    def num_keys(self) -> int:
        return self._ask("count")

    def _address(self) -> str:
        return f"tcp://[{self._host}]:{self._port}" if ":" in self._host else f"tcp://{self._host}:{self._port}"
