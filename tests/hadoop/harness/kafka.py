"""A real Kafka broker on loopback, and Kafka as a client of its own sees it."""

import os
import socket
import struct
import subprocess
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, Self

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from .cluster import JVM_OPTIONS, Settings
from .process import LOOPBACK, PATIENCE, Process, T, free_port, wait_for

# Nothing here changes what a request does, only how long the broker takes to start and to notice.
_QUICK: Settings = {
    "group.min.session.timeout.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
}

_LATEST = OffsetSpec.latest()  # type: ignore[no-untyped-call]
_NOT_READY = {
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._TRANSPORT,
}


def unique(name: str) -> str:
    """A name for a topic or a group that no other test has."""
    return f"{name}-{uuid.uuid4().hex[:8]}"


@cache
def _admin(address: str) -> AdminClient:
    return AdminClient(_client_settings(address))


def _client_settings(address: str) -> dict[str, Any]:
    return {
        "bootstrap.servers": address,
        "log_level": 0,
        "reconnect.backoff.max.ms": 500,
        "retry.backoff.ms": 20,
        # The default can leave a client stuck after its only broker has restarted.
        "metadata.recovery.strategy": "none",
    }


def _string(text: str) -> bytes:
    return len(text.encode()).to_bytes(2) + text.encode()


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def _answer(ask: Callable[[], T]) -> T:
    """Asks again while the broker loads a group or a partition."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return ask()
        except KafkaException as error:
            if error.args[0].code() not in _NOT_READY or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


@dataclass(frozen=True)
class Kafka:
    """All that a test needs of a broker that it leaves running. It has every right."""

    address: str

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])

    @property
    def admin(self) -> AdminClient:
        return _admin(self.address)

    def topic(self, partitions: int = 1, settings: Settings | None = None, name: str = "") -> str:
        """Makes a topic, and returns its name once it takes messages."""
        name = name or unique("logs")
        config = {key: str(value) for key, value in (settings or {}).items()}
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config)])[name].result()
        wait_for(f"the leaders of {name}", lambda: len(self.ends(name)) == partitions)
        return name

    def partitions(self, topic: str) -> list[int]:
        return sorted(self.admin.list_topics(topic, PATIENCE).topics[topic].partitions)

    def ends(self, topic: str) -> dict[int, int]:
        """Each partition's next offset."""

        def ask() -> dict[int, int]:
            ends = {TopicPartition(topic, it): _LATEST for it in self.partitions(topic)}
            answers = self.admin.list_offsets(ends) if ends else {}
            return {it.partition: answer.result().offset for it, answer in answers.items()}

        return _answer(ask)

    def delete_before(self, topic: str, partition: int, offset: int) -> None:
        """What retention does, at a moment of the test's choice."""
        for done in self.admin.delete_records([TopicPartition(topic, partition, offset)]).values():
            done.result()

    @contextmanager
    def producer(self, settings: Settings | None = None) -> Iterator[Producer]:
        """When the block ends, the broker has each message once and in order."""
        errors = []
        producer = Producer(
            {
                **_client_settings(self.address),
                "enable.idempotence": True,
                "queue.buffering.max.messages": 0,
                "message.max.bytes": 16 << 20,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: errors.append(error),
                **(settings or {}),
            }
        )
        # Spares the second that a producer waits before it asks for its id again.
        producer.list_topics(timeout=PATIENCE)
        yield producer
        assert producer.flush(PATIENCE) == 0 and not errors, errors[:3]

    def produce(
        self, topic: str, values: Iterable[bytes | None], settings: Settings | None = None
    ) -> None:
        """Deals the values out to the partitions in turn."""
        partitions = len(self.partitions(topic))
        with self.producer(settings) as producer:
            for number, value in enumerate(values):
                producer.produce(topic, value, partition=number % partitions)

    def produce_with_header(self, topic: str, value: bytes, name: bytes) -> None:
        """Produce version 3 by hand, since the client takes only text for a header's name."""

        def sized(data: bytes) -> bytes:
            assert len(data) < 64
            return bytes([2 * len(data)]) + data

        record = sized(b"\0\0\0\1" + sized(value) + b"\2" + sized(name) + sized(b"v"))
        checked = struct.pack(">hiqqqhii", 0, 0, 0, 0, -1, -1, -1, 1) + record
        batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, _crc32c(checked)) + checked
        partitions = struct.pack(">iii", 1, 0, len(batch)) + batch
        answer = self._call(0, 3, struct.pack(">hhi", -1, 1, 30_000), topic, partitions)
        assert answer.read(6) == bytes(6)

    def read(self, topic: str, committed: bool = True) -> list[Message]:
        """The whole topic, by partition and offset. An open transaction ends a committed read."""
        unread, messages = set(self.partitions(topic)), []
        with self._consumer("reader", committed) as consumer:
            consumer.assign([TopicPartition(topic, partition, 0) for partition in unread])
            while unread:
                message = consumer.poll(PATIENCE)
                assert message is not None, f"{topic} did not end"
                if (error := message.error()) is None:
                    messages.append(message)
                elif error.code() == KafkaError._PARTITION_EOF:
                    unread -= {message.partition()}
                else:
                    raise KafkaException(error)
        return sorted(messages, key=lambda message: message.partition() or 0)

    def commits(self, group: str, topic: str) -> dict[int, tuple[int, str]]:
        """The group's offset and metadata in each partition that has them.

        This is OffsetFetch version 1 by hand, since the client reads past the end of metadata.
        """
        partitions = self.partitions(topic)
        numbers = struct.pack(f">i{len(partitions)}i", len(partitions), *partitions)

        def ask() -> dict[int, tuple[int, str]]:
            answer, found = self._call(9, 1, _string(group), topic, numbers), {}
            for _ in partitions:
                partition, offset, length = struct.unpack(">iqh", answer.read(14))
                metadata = answer.read(max(length, 0)).decode()
                if code := int.from_bytes(answer.read(2)):
                    raise KafkaException(KafkaError(code))
                if offset >= 0:
                    found[partition] = offset, metadata
            return found

        return _answer(ask)

    def offsets(self, group: str, topic: str) -> dict[int, int]:
        return {partition: it[0] for partition, it in self.commits(group, topic).items()}

    def set_offsets(self, group: str, topic: str, offsets: Mapping[int, int]) -> None:
        """The group must have no members."""
        commits = [TopicPartition(topic, *it) for it in offsets.items()]
        with self._consumer(group) as consumer:
            done = _answer(lambda: consumer.commit(offsets=commits, asynchronous=False))
        assert not any(it.error for it in done), done

    def private_groups(self, group: str) -> list[str]:
        names = [str(it.id) for it in self.admin.list_groups(timeout=PATIENCE)]
        return [name for name in names if name.startswith(f"{group}.")]

    def delete_group(self, group: str) -> None:
        """What the expiry of its offsets does, at a moment of the test's choice."""
        self.admin.delete_consumer_groups([group])[group].result()

    def members(self, group: str) -> set[str]:
        """Their ids. Empty while the group rebalances."""
        with suppress(KafkaException):
            for found in self.admin.list_groups(group, timeout=PATIENCE):
                if found.state == "Stable":
                    return {str(member.id) for member in found.members}
        return set()

    def _call(self, api: int, version: int, head: bytes, topic: str, partitions: bytes) -> BytesIO:
        """Sends a request about one topic, and returns the answer from its first partition on."""
        header = struct.pack(">hhi", api, version, 0) + _string("tests")
        request = header + head + (1).to_bytes(4) + _string(topic) + partitions
        with socket.create_connection((LOOPBACK, self.port), PATIENCE) as broker:
            broker.sendall(len(request).to_bytes(4) + request)
            stream = broker.makefile("rb")
            return BytesIO(stream.read(int.from_bytes(stream.read(4)))[12 + len(_string(topic)) :])

    def _consumer(self, group: str, committed: bool = False) -> closing[Consumer]:
        """It also sets offsets, since the admin client crashes while groups are loading."""
        settings = {
            **_client_settings(self.address),
            "group.id": group,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
            "isolation.level": "read_committed" if committed else "read_uncommitted",
            "auto.offset.reset": "earliest",
        }
        return closing(Consumer(settings))


class Broker(Process):
    """One node that is its own controller. Runs inside a `with` block; `kafka` is its client."""

    def __init__(self, folder: Path, settings: Settings | None = None, heap: str = "384m") -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.ports = {name: free_port() for name in self._listeners()}
        self.kafka = Kafka(f"{LOOPBACK}:{self.ports['PLAINTEXT']}")
        self._java = ["java", *JVM_OPTIONS, f"-Xmx{heap}", f"-Djava.io.tmpdir={folder}"]
        self._conf_path = folder / "server.properties"
        self._settings = {
            **_QUICK,
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": ",".join(f"{it}://{LOOPBACK}:{port}" for it, port in self.ports.items()),
            "listener.security.protocol.map": ",".join(map(":".join, self._listeners().items())),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{LOOPBACK}:{self.ports['CONTROLLER']}",
            "log.dirs": folder / "data",
            "auto.create.topics.enable": "false",
            # Tests send messages with times long past.
            "log.retention.ms": -1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            **(settings or {}),
        }
        jars = (Path(os.environ["LOGCHUTE_TEST_KAFKA"]) / "classpath").read_text()
        command = [*self._java, *self._jvm_options(), "kafka.Kafka", str(self._conf_path)]
        super().__init__(command, folder / "kafka.log", {"CLASSPATH": jars})

    def __enter__(self) -> Self:
        self._conf_path.write_text("".join(f"{k}={v}\n" for k, v in self._settings.items()))
        format = ["kafka.tools.StorageTool", "format", "-t", "bG9nY2h1dGUtdGVzdHMtMQ"]
        done = subprocess.run(
            [*self._java, *format, "-c", self._conf_path, *self._format_options()],
            env=os.environ | self.env,
            capture_output=True,
            text=True,
        )
        try:
            assert done.returncode == 0, done.stdout + done.stderr
            self.start()
            self._make_internal_topics()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        """Returns once it serves. Does nothing if it is running."""
        if not self.running:
            if starts := self.log.count("Kafka Server started"):
                self._fence()
            super().start()
            self.wait_for("the broker", lambda: self.log.count("Kafka Server started") > starts)

    def _fence(self) -> None:
        """Runs the controller alone until it has noticed the kill, as a cluster's would have.

        A broker that starts before that ends open transactions while it cannot reach itself. It
        then drops their markers, and their offsets stay pending for ever.
        """
        listener = f"CONTROLLER://{LOOPBACK}:{self.ports['CONTROLLER']}"
        overrides = {
            "process.roles": "controller",
            "listeners": listener,
            "advertised.listeners": listener,
            "broker.session.timeout.ms": 1000,
        }
        options = [it for k, v in overrides.items() for it in ("--override", f"{k}={v}")]
        controller = Process([*self.command, *options], self.folder / "controller.log", self.env)
        controller.log_path.unlink(missing_ok=True)
        controller.start()
        try:
            controller.wait_for_log("Fencing broker 1")
            controller.stop()
        finally:
            controller.kill()

    def _make_internal_topics(self) -> None:
        """The first group and the first transaction make them, which takes seconds."""
        with self.kafka.producer({"transactional.id": "first"}) as producer:
            producer.init_transactions(PATIENCE)
        self.kafka.set_offsets("first", self.kafka.topic(), {0: 0})

    def _listeners(self) -> dict[str, str]:
        """The protocol of each, by its name."""
        return {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}

    def _jvm_options(self) -> Sequence[str]:
        return []

    def _format_options(self) -> Sequence[str]:
        return []
