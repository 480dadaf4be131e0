"""A real Kafka broker on loopback, and Kafka as a client of its own sees it."""

import os
import subprocess
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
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
    "offsets.retention.check.interval.ms": 1000,
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 0,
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
    }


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

    def commits(self, group: str, topic: str) -> list[TopicPartition]:
        """What the group has committed, with the metadata."""
        asked = [TopicPartition(topic, it) for it in self.partitions(topic)]
        with self._consumer(group) as consumer:
            found = _answer(lambda: consumer.committed(asked, PATIENCE))
        return [it for it in found if it.offset >= 0]

    def offsets(self, group: str, topic: str) -> dict[int, int]:
        """The group's committed offset in each partition that has one."""
        return {it.partition: it.offset for it in self.commits(group, topic)}

    def set_offsets(self, group: str, topic: str, offsets: Mapping[int, int]) -> None:
        """The group must have no members."""
        commits = [TopicPartition(topic, *it) for it in offsets.items()]
        with self._consumer(group) as consumer:
            done = _answer(lambda: consumer.commit(offsets=commits, asynchronous=False))
        assert not any(it.error for it in done), done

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

    def _consumer(self, group: str, committed: bool = False) -> closing[Consumer]:
        """Also for a group's offsets, since the admin client crashes while groups are loading."""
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
        assert done.returncode == 0, done.stdout + done.stderr
        try:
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
            starts = self.log.count("Kafka Server started")
            super().start()
            self.wait_for("the broker", lambda: self.log.count("Kafka Server started") > starts)

    def _make_internal_topics(self) -> None:
        """The first group and the first transaction make them, which takes seconds."""
        with self.kafka.producer({"transactional.id": "first"}) as producer:
            producer.init_transactions(PATIENCE)
        self.kafka.commits("first", self.kafka.topic())

    def _listeners(self) -> dict[str, str]:
        """The protocol of each, by its name."""
        return {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}

    def _jvm_options(self) -> Sequence[str]:
        return []

    def _format_options(self) -> Sequence[str]:
        return []
