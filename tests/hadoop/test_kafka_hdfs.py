"""Markers and the audit for events from Kafka, and HDFS beside Kafka in a `copy`."""

import time

import pytest
from harness import kafka_steps as steps
from harness.audit import Audit, manifest, run
from harness.collector import webhdfs
from harness.events import Tally, assert_exact, tally
from harness.kafka_scenario import Feed, kafka2, kafka_group
from harness.kafka_steps import kill_at
from harness.process import wait_for
from harness.scenario import ROUND, assert_delivered

pytestmark = pytest.mark.kafka

SPAN_SECONDS = 2
SOURCE = "time_source kafka\nmax_batch_size 100\nrefresh_topic_interval 1"


def marked(shared, folder, host, complete=""):
    return webhdfs(
        shared.conf,
        f"{folder}/logs/%s/${{hostname}}.log",
        f"hostname {host}\n<complete>\n{complete}\n</complete>",
        buffer=f"timekey {SPAN_SECONDS}\ntimekey_wait 1",
        pattern="**",
    )


def assert_marker_waits(hdfs, folder, feed, until):
    """There is none well after the span's files are there, and then none before the last event."""

    def has_marker():
        return any(file.name == "_SUCCESS" for file in hdfs.files(f"{folder}/logs"))

    wait_for("the first file", lambda: hdfs.contents(f"{folder}/logs"))
    time.sleep(3 * SPAN_SECONDS)
    assert not has_marker()
    until()
    wait_for("the marker", has_marker)
    assert tally(hdfs.contents(f"{folder}/logs").values(), feed.sent) == Tally()


def test_a_marker_waits_until_the_partitions_are_read_past_its_span(
    shared, kafka, kafka_proxy, group, folder, collect
):
    feed = Feed(kafka, 2)
    feed.send(ROUND, at=time.time())
    hold = kafka_proxy.hold(steps.BEGIN)
    source = kafka_group(kafka_proxy.address, feed.topic, group, SOURCE)
    collector = collect(source + marked(shared, folder, "a"))
    hold.wait()
    assert_marker_waits(shared.hdfs, folder, feed, until=hold.release)
    assert collector.metric("output_markers_total") <= 1


@pytest.mark.more_kafka
def test_a_marker_waits_for_the_unstored_claim_of_another_collector(
    shared, kafka, kafka_proxy, group, folder, collect
):
    feed = Feed(kafka)

    def start(host, brokers):
        source = kafka_group(brokers, feed.topic, group, SOURCE)
        complete = f"collectors a,b\nprogress_folder {folder}/progress"
        return collect(source + marked(shared, folder, host, complete))

    killed = start("a", kafka_proxy.address)
    hold = kafka_proxy.hold(steps.UNSTORED)
    feed.send(ROUND, at=time.time() + SPAN_SECONDS)
    hold.wait()
    killed.kill()
    hold.drop()
    start("b", kafka.address)

    def restart_without_brokers_at_first():
        kafka_proxy.is_away = True
        killed.start()
        time.sleep(3 * SPAN_SECONDS)
        assert "_SUCCESS" not in [file.name for file in shared.hdfs.files(f"{folder}/logs")]
        kafka_proxy.is_away = False

    assert_marker_waits(shared.hdfs, folder, feed, until=restart_without_brokers_at_first)


def test_the_audit_counts_what_was_read(shared, kafka, group, folder, collect):
    feed = Feed(kafka, 2)
    feed.send(ROUND)
    kafka.produce(feed.topic, [b"not JSON"])
    output = webhdfs(shared.conf, f"{folder}/a.log", manifest(f"{folder}/_manifest"), pattern="**")
    collector = collect(kafka_group(kafka.address, feed.topic, group) + output)
    feed.wait_until_committed(group)
    assert run(collector, "drain").returncode == 0

    audit = Audit.of(collector, "--verify")
    assert (audit.status, audit.findings) == (0, [])
    assert audit.total("stored") == audit.total("delivered") == feed.count
    [counts] = [it["approximate"] for it in audit.report["outputs"].values()]
    assert counts["kafka_read"] == feed.count + 1
    assert f"{feed.count + 1} read from Kafka" in run(collector, "audit").stdout


def test_a_copy_to_hdfs_and_kafka_is_exact_in_both(
    shared, kafka, kafka_proxy, group, folder, collect
):
    topic = kafka.topic()
    to_hdfs = webhdfs(shared.conf, f"{folder}/a.log", pattern="").replace("match", "store")
    to_kafka = kafka2(kafka_proxy.address, f"topic {topic}\ntransactional_id_prefix {group}")
    kafka_proxy.is_away = True
    collector = collect(f"<match app>\n@type copy\n{to_hdfs}<store>\n{to_kafka}</store>\n</match>")
    sender = collector.sender()
    sender.send(ROUND)
    wait_for("HDFS to go on without Kafka", lambda: any(shared.hdfs.contents(folder).values()))

    collector.kill()
    kafka_proxy.is_away = False
    kill_at(steps.COMMIT_WRITE.answered, collector, kafka_proxy)
    collector.start()
    sender.send(ROUND)
    assert_delivered(collector, shared.hdfs, folder, sender)
    lines = wait_for(
        "every event in Kafka",
        lambda: len(found := kafka.read(topic)) >= sender.count and [it.value() for it in found],
    )
    assert_exact({topic: b"\n".join([*lines, b""])}, sender)
