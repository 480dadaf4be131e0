"""What the Kafka tests share: confs, numbered messages, and local files that take them."""

import json
import threading
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from confluent_kafka import Producer

from .collector import AT_ONCE, Collector
from .events import Tally, line, tally
from .kafka import Kafka
from .process import wait_for

SESSION_SECONDS = 3
QUICK_GROUP = {"session.timeout.ms": SESSION_SECONDS * 1000, "heartbeat.interval.ms": 300}


def kafka_group(
    brokers: str,
    topics: str,
    group: str,
    settings: str = "",
    configs: Mapping[str, object] | None = None,
) -> str:
    """A `<source>` whose group soon notices that a member is gone."""
    return f"""
        <source>
          @type kafka_group
          brokers {brokers}
          topics {topics}
          consumer_group {group}
          kafka_configs {json.dumps({**QUICK_GROUP, **(configs or {})})}
          {settings}
        </source>
    """


def kafka2(brokers: str, settings: str, *, keys: str = "[]", type: str = "kafka2") -> str:
    """The lines of a `<match>` or a `<store>` that retries quickly."""
    return f"""
        @type {type}
        brokers {brokers}
        {settings}
        <format>
          @type json
        </format>
        <buffer {keys}>
          {AT_ONCE}
          retry_wait 0.2
          retry_max_interval 1
        </buffer>
    """


def match(*outputs: str, pattern: str = "**") -> str:
    """Several outputs become the stores of a `copy`."""
    stores = "".join(f"<store>\n{output}\n</store>\n" for output in outputs)
    lines = outputs[0] if len(outputs) == 1 else f"@type copy\n{stores}"
    return f"<match {pattern}>\n{lines}\n</match>\n"


def kafka_status(collector: Collector) -> dict[str, Any]:
    """What `/status.json` has about its only Kafka source."""
    [status] = [it["kafka"] for it in collector.status()["inputs"] if it.get("kafka")]
    return dict(status)


class Feed:
    """A new topic of numbered events. Each partition counts for itself, so its order shows."""

    def __init__(self, kafka: Kafka, partitions: int = 1) -> None:
        self.kafka = kafka
        self.topic = kafka.topic(partitions)
        self.sent = {f"{self.topic}.{number}": 0 for number in range(partitions)}

    @property
    def count(self) -> int:
        return sum(self.sent.values())

    def send(self, count: int, at: float = 0) -> None:
        """Gives each partition this many more, with the time `at` or else the present one."""
        with self.kafka.producer() as producer:
            self._produce(producer, count, at)

    @contextmanager
    def steadily(self, count: int = 5) -> Iterator[None]:
        """While the block runs, each partition gets this many more every 50 ms."""
        done = threading.Event()

        def send() -> None:
            with self.kafka.producer() as producer:
                while not done.wait(0.05):
                    self._produce(producer, count)

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(send)
            try:
                yield
            finally:
                done.set()
            sending.result()

    def wait_until_committed(self, group: str) -> None:
        ends = self.kafka.ends(self.topic)
        wait_for(f"{group} to reach {ends}", lambda: self.kafka.offsets(group, self.topic) == ends)

    def _produce(self, producer: Producer, count: int, at: float = 0) -> None:
        for partition, (name, first) in enumerate(self.sent.items()):
            for number in range(first, first + count):
                value = line(name, number).rstrip()
                producer.produce(self.topic, value, partition=partition, timestamp=int(at * 1000))
            self.sent[name] += count


class Files:
    """A local folder, and the `file` output that fills it."""

    def __init__(self, parent: Path) -> None:
        self.folder = parent / f"files-{uuid.uuid4().hex[:8]}"

    def output(
        self, settings: str = "", *, path: str = "a", keys: str = "[]", buffer: str = ""
    ) -> str:
        """The lines of a `<match>` or a `<store>`."""
        return f"""
            @type file
            @id {self.folder.name}
            path {self.folder}/{path}
            append true
            {settings}
            <format>
              @type json
            </format>
            <buffer {keys}>
              {AT_ONCE}
              retry_wait 0.2
              retry_max_interval 1
              {buffer}
            </buffer>
        """

    def contents(self) -> list[bytes]:
        return [path.read_bytes() for path in sorted(self.folder.rglob("*.log"))]

    def lines(self) -> list[bytes]:
        """Without one that is still being written."""
        return [text for content in self.contents() for text in content.split(b"\n")[:-1]]

    def records(self, count: int = 0) -> list[dict[str, Any]]:
        """All of them, once there are at least `count`."""
        wait_for(f"{count} records in {self.folder}", lambda: len(self.lines()) >= count)
        return [json.loads(text.decode(errors="replace")) for text in self.lines()]

    def numbers(self, count: int = 0) -> list[int]:
        return [record["n"] for record in self.records(count)]

    def assert_exact(self, collector: Collector, feed: Feed) -> None:
        """Once all has come and the buffer is empty, each event is there once and in order."""
        with suppress(TimeoutError):
            collector.wait_for("every event", lambda: not tally(self.contents(), feed.sent).lost)
        collector.drain()
        found = tally(self.contents(), feed.sent)
        assert found == Tally(), found
