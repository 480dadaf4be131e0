"""A real Flume agent, run from a folder of its jars, and the confs that it is measured with."""

import os
from dataclasses import dataclass
from pathlib import Path

from .cluster import Settings
from .process import Process

VERSION = "1.11.0"
ARTIFACTS = [
    "org.apache.flume:flume-ng-node",
    "org.apache.flume.flume-ng-sources:flume-kafka-source",
    "org.apache.flume.flume-ng-channels:flume-file-channel",
    "org.apache.flume.flume-ng-channels:flume-kafka-channel",
    "org.apache.flume.flume-ng-sinks:flume-hdfs-sink",
]
# How long a killed member keeps its partitions.
SESSION_SECONDS = 6

# Unlike the servers' JVMs this one has both compilers, and the collector for throughput.
_JVM_OPTIONS = ["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true"]


def missing_artifacts(jars: Path) -> list[str]:
    """The Maven coordinates of those that the folder lacks."""
    return [
        f"{artifact}:{VERSION}"
        for artifact in ARTIFACTS
        if not (jars / f"{artifact.partition(':')[2]}-{VERSION}.jar").exists()
    ]


@dataclass(frozen=True)
class Subscription:
    brokers: str
    topic: str
    group: str


@dataclass(frozen=True)
class Tuning:
    """The events in a transaction, and the number of HDFS sinks that share the channel."""

    # Batches of 1,000 cost a sixth more CPU, and those of 50,000 save none.
    batch: int = 10_000
    # A second sink costs CPU, but can raise the rate.
    sinks: int = 1


def _under(prefix: str, settings: Settings) -> Settings:
    return {f"{prefix}.{name}": value for name, value in settings.items()}


def _consumer(subscription: Subscription, tuning: Tuning) -> Settings:
    consumer = {
        "group.id": subscription.group,
        "auto.offset.reset": "earliest",
        "max.poll.records": tuning.batch,
        "receive.buffer.bytes": -1,
        "session.timeout.ms": SESSION_SECONDS * 1000,
        "heartbeat.interval.ms": 1000,
    }
    return {"kafka.bootstrap.servers": subscription.brokers, **_under("kafka.consumer", consumer)}


def kafka_source(subscription: Subscription, tuning: Tuning) -> Settings:
    source = {
        "type": "org.apache.flume.source.kafka.KafkaSource",
        "channels": "channel",
        "kafka.topics": subscription.topic,
        "batchSize": tuning.batch,
        "batchDurationMillis": 500,
        # The file channel would store it with each event.
        "setTopicHeader": "false",
        **_consumer(subscription, tuning),
    }
    return {"sources": "source", **_under("sources.source", source)}


def file_channel(tuning: Tuning) -> Settings:
    """It syncs each transaction, as logchute's buffer does."""
    channel = {
        "type": "file",
        "checkpointDir": "checkpoint",
        "dataDirs": "data",
        "transactionCapacity": tuning.batch,
        # Room for all that run at once, but little for the source to get ahead by.
        "capacity": max(100_000, 2 * tuning.batch * (tuning.sinks + 1)),
        "keep-alive": 30,
    }
    return {"channels": "channel", **_under("channels.channel", channel)}


def kafka_channel(subscription: Subscription, tuning: Tuning, flume_events: bool) -> Settings:
    channel = {
        "type": "org.apache.flume.channel.kafka.KafkaChannel",
        "kafka.topic": subscription.topic,
        "parseAsFlumeEvent": str(flume_events).lower(),
        **_consumer(subscription, tuning),
    }
    return {"channels": "channel", **_under("channels.channel", channel)}


def hdfs_sinks(url: str, tuning: Tuning) -> Settings:
    """Each writes one file that never rolls, at a path with nothing to fill in."""
    names = [f"sink{index}" for index in range(tuning.sinks)]
    settings: dict[str, object] = {"sinks": " ".join(names)}
    for name in names:
        hdfs = {
            "path": url,
            "filePrefix": name,
            "fileType": "DataStream",
            "batchSize": tuning.batch,
            "threadsPoolSize": 1,
            "rollInterval": 0,
            "rollSize": 0,
            "rollCount": 0,
        }
        sink = {"type": "hdfs", "channel": "channel", **_under("hdfs", hdfs)}
        settings |= _under(f"sinks.{name}", sink)
    return settings


class Flume(Process):
    """An agent with the settings of `parts`. It takes Hadoop's client from the cluster's jars."""

    def __init__(self, folder: Path, jars: Path, *parts: Settings) -> None:
        folder.mkdir(parents=True)
        conf = folder / "flume.properties"
        conf.write_text(
            "".join(f"agent.{name} = {value}\n" for part in parts for name, value in part.items())
        )
        hadoop = Path(os.environ["LOGCHUTE_TEST_HADOOP"])
        classpath = f"{hadoop / 'classes'}:{jars}/*:{(hadoop / 'classpath').read_text()}"
        main = ["org.apache.flume.node.Application", "--name", "agent", "--no-reload-conf"]
        super().__init__(
            ["java", *_JVM_OPTIONS, f"-Djava.io.tmpdir={folder}", *main, "--conf-file", conf],
            folder / "flume.log",
            {"CLASSPATH": classpath},
        )
