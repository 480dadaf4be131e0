"""A proxy between one collector and the broker, which holds a chosen request or its answer."""

import re
import socket
import socketserver
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from io import BufferedIOBase
from typing import Self

from .kafka import Kafka
from .process import LOOPBACK, free_port, wait_for

# In a TxnOffsetCommit: an offset, a leader's epoch, a length, and the metadata `N START`.
_CLAIMED_RANGE = re.compile(rb"(.{8}).{5}\d+ (\d+)", re.DOTALL)


class Api(IntEnum):
    PRODUCE = 0
    FETCH = 1
    METADATA = 3
    OFFSET_COMMIT = 8
    OFFSET_FETCH = 9
    FIND_COORDINATOR = 10
    JOIN_GROUP = 11
    SYNC_GROUP = 14
    INIT_PRODUCER_ID = 22
    ADD_PARTITIONS_TO_TXN = 24
    ADD_OFFSETS_TO_TXN = 25
    END_TXN = 26
    TXN_OFFSET_COMMIT = 28


@dataclass(frozen=True)
class Request:
    api: int
    # Whether it is about the private group, and not the shared one.
    is_private: bool
    # The offsets of the collector's latest claim, in each of its partitions.
    claim: tuple[range, ...]
    has_joined: bool

    @property
    def claimed(self) -> int:
        return sum(map(len, self.claim))


@dataclass(frozen=True)
class Step:
    """A moment of the protocol: a request is on its way, or with `is_answered` its answer is."""

    name: str
    api: Api
    applies: Callable[[Request], bool] = lambda _: True
    is_answered: bool = False

    @property
    def answered(self) -> "Step":
        return replace(self, is_answered=True)

    def __str__(self) -> str:
        return f"{'after' if self.is_answered else 'before'} {self.name}"


def before_and_after(*steps: Step) -> list[Step]:
    return [moment for step in steps for moment in (step, step.answered)]


class Hold:
    """Keeps the first request that is at `step` from the broker, or its answer from the client."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self._request: Request | None = None
        self._passes = False
        self._decided = threading.Event()

    def wait(self) -> Request:
        """Fails if the step never comes, so no fault is left out in silence."""
        return wait_for(f"the moment {self.step}", lambda: self._request)

    def release(self) -> None:
        self._passes = True
        self._decided.set()

    def drop(self) -> None:
        """Closes the connection in its place."""
        self._decided.set()

    def keep(self, request: Request) -> None:
        self._request = request
        self._decided.wait()
        if not self._passes:
            raise ConnectionAbortedError


class KafkaProxy(socketserver.ThreadingTCPServer):
    """Answers name `address` in place of the broker's, so that every connection comes here.

    `prefix` begins the collector's transactional ids and private groups.
    """

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, kafka: Kafka, prefix: str) -> None:
        port = free_port()
        super().__init__((LOOPBACK, port), _Connection)
        self.address = f"{LOOPBACK}:{port}"
        self.broker_port = kafka.port
        self.is_away = False
        self.requests: list[Request] = []
        self._prefix = f"{prefix}.".encode()
        self._claim: tuple[range, ...] = ()
        self._has_joined = False
        self._hold: Hold | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def hold(self, step: Step) -> Hold:
        self._hold = hold = Hold(step)
        return hold

    def count(self, api: Api) -> int:
        return sum(request.api == api for request in self.requests)

    def note(self, api: int, body: bytes) -> tuple[Request, Hold | None]:
        # A request in a transaction also names its transactional id, which has the prefix too.
        is_in_transaction = api in (Api.ADD_OFFSETS_TO_TXN, Api.TXN_OFFSET_COMMIT)
        is_private = body.count(self._prefix) > is_in_transaction
        with self._lock:
            if api == Api.INIT_PRODUCER_ID:
                self._claim, self._has_joined = (), False
            elif api == Api.JOIN_GROUP:
                self._has_joined = True
            elif api == Api.TXN_OFFSET_COMMIT and is_private:
                ranges = _CLAIMED_RANGE.findall(body)
                self._claim = tuple(range(int(start), int.from_bytes(end)) for end, start in ranges)
            request = Request(api, is_private, self._claim, self._has_joined)
            self.requests.append(request)
            hold = self._hold
            if hold is None or hold.step.api != api or not hold.step.applies(request):
                return request, None
            self._hold = None
            return request, hold


class _Connection(socketserver.StreamRequestHandler):
    server: KafkaProxy
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self._unanswered: dict[bytes, tuple[Request, Hold | None]] = {}
        # When either side breaks off, the other sees its connection close.
        with (
            suppress(OSError),
            socket.create_connection((LOOPBACK, self.server.broker_port)) as broker,
        ):
            broker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_answers, args=(broker,), daemon=True).start()
            try:
                self._pass_requests(broker)
            finally:
                broker.shutdown(socket.SHUT_RDWR)

    def _pass_requests(self, broker: socket.socket) -> None:
        while (frame := _read_frame(self.rfile)) and not self.server.is_away:
            api, _, number, client_id_length = struct.unpack_from(">hh4sh", frame, 4)
            request, hold = self.server.note(api, frame[14 + client_id_length :])
            self._unanswered[number] = request, hold
            if hold and not hold.step.is_answered:
                hold.keep(request)
            broker.sendall(frame)

    def _pass_answers(self, broker: socket.socket) -> None:
        theirs, ours = map(_endpoint, (self.server.broker_port, self.server.server_address[1]))
        with suppress(OSError), broker.makefile("rb") as answers:
            while frame := _read_frame(answers):
                request, hold = self._unanswered.pop(frame[4:8])
                if hold and hold.step.is_answered:
                    hold.keep(request)
                self.connection.sendall(frame.replace(theirs, ours))
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


def _endpoint(port: int) -> bytes:
    return LOOPBACK.encode() + port.to_bytes(4)


def _read_frame(stream: BufferedIOBase) -> bytes:
    """With its length. Empty at the end of the connection."""
    header = stream.read(4)
    frame = header + stream.read(int.from_bytes(header))
    return frame if len(frame) == 4 + int.from_bytes(header) else b""
