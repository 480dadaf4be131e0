"""`kafka2`, `rdkafka2` and the older outputs."""

import json
import random
import signal
import time
import uuid
import zlib

import msgpack
import pytest
from harness import kafka_steps as steps
from harness.audit import run
from harness.diagnosis import command
from harness.events import Frame, Tally, steady_load, tally
from harness.kafka import unique
from harness.kafka_proxy import Api, KafkaProxy
from harness.kafka_scenario import Feed, kafka2, kafka_group, match
from harness.kafka_steps import kill_at
from harness.process import wait_for

pytestmark = pytest.mark.kafka

MOMENT = 1_700_000_000
each_output = pytest.mark.parametrize("type", ["kafka2", "rdkafka2"])


@pytest.fixture
def topic(kafka):
    return kafka.topic()


def send(collector, records, tag="app"):
    entries, chunk_id = [[MOMENT, record] for record in records], uuid.uuid4().hex
    collector.sender().deliver(Frame(msgpack.packb([tag, entries, {"chunk": chunk_id}]), chunk_id))


def read(kafka, topic, count):
    """The broker shows a transaction a moment after it has confirmed it."""
    return wait_for(f"{count} messages", lambda: len(found := kafka.read(topic)) >= count and found)


def records(kafka, topic, count):
    return [json.loads(message.value()) for message in read(kafka, topic, count)]


def assert_exact(kafka, topic, collector, sent):
    collector.drain()
    partitions = {}
    for message in read(kafka, topic, sum(sent.values())):
        partitions.setdefault(message.partition(), []).append(message.value() + b"\n")
    assert tally(map(b"".join, partitions.values()), sent) == Tally()


def dead_letters(collector):
    status, printed = command("buffer", "export", "--aside", collector.state_dir)
    assert status == 0
    return [json.loads(text) for text in printed.splitlines()]


def noise(length):
    """Text that does not compress to much less than half."""
    return random.randbytes(length // 2).hex()


@pytest.fixture
def writer(kafka, kafka_proxy, group, collect):
    """A collector that writes through the proxy, and its topic."""
    topic = kafka.topic(3)
    conf = kafka2(kafka_proxy.address, f"topic {topic}\ntransactional_id_prefix {group}")
    return collect(match(conf)), topic


def test_kills_before_during_and_after_a_commit_double_nothing(kafka, kafka_proxy, writer):
    collector, topic = writer
    sender = collector.sender()
    with steady_load(sender, per_frame=20):
        for step in steps.WRITING:
            kill_at(step, collector, kafka_proxy)
            collector.start()
            collector.wait_for_writes(1)
        for step in steps.SETTLING:
            kill_at(steps.COMMIT_WRITE.answered, collector, kafka_proxy)
            kill_at(step, collector, kafka_proxy)
        collector.start()
        for _ in range(5):
            time.sleep(random.uniform(0, 1))
            collector.crash()

    assert_exact(kafka, topic, collector, {sender.name: sender.count})
    # The kills did leave batches behind, which other readers see twice.
    assert len(kafka.read(topic, committed=False)) > sender.count


@pytest.mark.more_kafka
@pytest.mark.parametrize("step", steps.WRITING, ids=str)
def test_a_connection_that_breaks_at_any_step_doubles_nothing(kafka, kafka_proxy, writer, step):
    collector, topic = writer
    sender, hold = collector.sender(), kafka_proxy.hold(step)
    sender.send(100)
    hold.wait()
    sender.send(100)
    hold.drop()
    assert_exact(kafka, topic, collector, {sender.name: sender.count})


def test_a_commit_that_arrives_after_the_restart_is_refused(kafka, kafka_proxy, writer):
    collector, topic = writer
    sender, hold = collector.sender(), kafka_proxy.hold(steps.COMMIT_WRITE)
    sender.send(100)
    hold.wait()
    collector.crash()
    collector.drain()
    hold.release()
    sender.send(100)
    assert_exact(kafka, topic, collector, {sender.name: sender.count})


def test_a_drain_settles_the_commit_that_a_kill_left_in_doubt(kafka, kafka_proxy, writer):
    collector, topic = writer
    sender, hold = collector.sender(), kafka_proxy.hold(steps.COMMIT_WRITE.answered)
    sender.send(100)
    hold.wait()
    sender.send(50)
    collector.kill()
    hold.drop()
    done = run(collector, "drain")
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(it["n"] for it in records(kafka, topic, 150)) == list(range(150))


@pytest.mark.more_kafka
def test_reloads_under_load_double_nothing(kafka, writer):
    collector, topic = writer
    sender = collector.sender()
    with steady_load(sender, pause=0.02):
        for number in range(1, 4):
            collector.wait_for_writes(2)
            collector.send_signal(signal.SIGHUP)
            collector.wait_for(
                "the reload", lambda n=number: collector.metric("reloads_total") == n
            )
    assert_exact(kafka, topic, collector, {sender.name: sender.count})


@pytest.mark.more_kafka
def test_from_one_topic_to_another_through_kills(kafka, topic, group, collect):
    feed = Feed(kafka, 2)
    source = kafka_group(kafka.address, feed.topic, group)
    collector = collect(source + match(kafka2(kafka.address, f"topic {topic}")))
    with feed.steadily():
        for _ in range(4):
            collector.wait_for_writes(2)
            collector.crash()
    assert_exact(kafka, topic, collector, feed.sent)


@each_output
def test_a_message_has_its_value_key_headers_and_time(kafka, topic, collect, type):
    settings = f"""
        default_topic {topic}
        message_key_key id
        exclude_message_key true
        exclude_fields $.secret
        headers {{"site":"eu"}}
        headers_from_record {{"host":"$.source.host"}}
        use_event_time true
        <inject>
          tag_key tag
        </inject>
    """
    collector = collect(match(kafka2(kafka.address, settings, type=type)))
    send(collector, [{"id": "k1", "secret": 1, "source": {"host": "w1"}}, {"n": 1}])
    first, second = read(kafka, topic, 2)
    assert (first.key(), first.value()) == (b"k1", b'{"source":{"host":"w1"},"tag":"app"}')
    assert dict(first.headers()) == {"site": b"eu", "host": b"w1"}
    assert first.timestamp()[1] == MOMENT * 1000
    assert (second.key(), dict(second.headers())["site"]) == (None, b"eu")


def test_record_key_sends_only_that_part(kafka, topic, collect):
    collector = collect(match(kafka2(kafka.address, f"topic {topic}\nrecord_key $.data")))
    began = time.time()
    send(collector, [{"data": {"a": 1}, "b": 2}])
    [message] = read(kafka, topic, 1)
    assert message.value() == b'{"a":1}'
    assert message.timestamp()[1] >= (began - 1) * 1000


@pytest.mark.parametrize("function", ["crc32", "murmur2"])
def test_a_key_picks_the_partition_that_other_clients_pick(kafka, collect, function):
    topic, keys = kafka.topic(7), [f"user-{'é' * (n % 4)}{n}" for n in range(40)]
    expected = {key: zlib.crc32(key.encode()) % 7 for key in keys}
    if function == "murmur2":
        model = kafka.topic(7)
        with kafka.producer({"partitioner": "murmur2"}) as producer:
            for key in keys:
                producer.produce(model, "", key)
        expected = {it.key().decode(): it.partition() for it in kafka.read(model)}
    settings = f"topic {topic}\npartitioner_hash_function {function}\nmessage_key_key message_key"
    collector = collect(match(kafka2(kafka.address, settings)))
    send(collector, [{"by": key, "message_key": key} for key in keys])
    send(collector, [{"by": key, "message_key": "same", "partition_key": key} for key in keys])

    for message in read(kafka, topic, 80):
        record = json.loads(message.value())
        assert message.partition() == expected[record["by"]]
        assert message.key().decode() == record["message_key"]


def test_a_record_or_a_default_names_the_partition(kafka, collect):
    topic = kafka.topic(4)
    settings = f"topic {topic}\ndefault_partition 3\nexclude_partition true"
    collector = collect(match(kafka2(kafka.address, settings)))
    send(collector, [{"n": 0, "partition": 1}, {"n": 1}])
    found = [(it.partition(), it.value()) for it in read(kafka, topic, 2)]
    assert found == [(1, b'{"n":0}'), (3, b'{"n":1}')]


@each_output
def test_the_topic_is_the_records_then_the_default_then_the_tag(kafka, collect, type):
    named, default, tag = (kafka.topic() for _ in range(3))
    settings = f"default_topic {default}\nexclude_topic_key true"
    collector = collect(
        match(kafka2(kafka.address, settings, keys="topic", type=type), pattern="app")
        + match(kafka2(kafka.address, "", keys="tag", type=type))
    )
    send(collector, [{"n": 0, "topic": named}, {"n": 1}])
    send(collector, [{"n": 2}], tag)
    assert [records(kafka, it, 1) for it in (named, default, tag)] == [[{"n": n}] for n in range(3)]


def test_an_unknown_topic_can_go_to_the_default(kafka, topic, collect):
    settings = f"default_topic {topic}\nuse_default_for_unknown_topic true"
    collector = collect(match(kafka2(kafka.address, settings, keys="topic")))
    record = {"topic": unique("missing")}
    send(collector, [record])
    assert records(kafka, topic, 1) == [record]


@pytest.mark.parametrize("type", ["kafka", "kafka_buffered"])
def test_an_older_output(kafka, topic, collect, type):
    other = kafka.topic()
    conf = f"""
        type {type}
        brokers {kafka.address}
        default_topic {topic}
        output_data_type json
        output_include_tag true
        {"flush_interval 1s" if type == "kafka_buffered" else ""}
    """
    collector = collect(match(conf))
    send(collector, [{"n": 0}, {"n": 1, "topic": other}])
    assert records(kafka, topic, 1) == [{"n": 0, "tag": "app"}]
    assert records(kafka, other, 1) == [{"n": 1, "topic": other, "tag": "app"}]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_codec(kafka, collect, codec):
    # Only compressed does it fit.
    topic, record = kafka.topic(settings={"max.message.bytes": 10_000}), {"text": "a" * 50_000}
    collector = collect(match(kafka2(kafka.address, f"topic {topic}\ncompression_codec {codec}")))
    send(collector, [record])
    assert records(kafka, topic, 1) == [record]


@pytest.mark.parametrize(
    ("topic_settings", "settings", "refused"),
    [
        ({}, "", {"text": noise(3_000_000)}),
        ({"max.message.bytes": 2000}, "", {"text": noise(5000)}),
        ({}, "max_send_limit_bytes 1000", {"text": noise(5000)}),
        ({"cleanup.policy": "compact"}, "", {"message_key": None}),
        ({}, "", {"partition": 5}),
    ],
    ids=["too large", "small topic", "max_send_limit_bytes", "no key", "no such partition"],
)
def test_an_event_that_the_broker_can_never_take_is_a_dead_letter(
    kafka, collect, topic_settings, settings, refused
):
    topic = kafka.topic(settings=topic_settings)
    sent = [{"n": n, "message_key": f"k{n}", "text": noise(100)} for n in range(200)]
    for number in (0, 77):
        sent[number] |= refused
    settings += f"\ntopic {topic}\nmessage_key_key message_key"
    collector = collect(match(kafka2(kafka.address, settings)))
    send(collector, sent)
    collector.drain()
    assert collector.events("set_aside") == 2
    collector.crash()
    send(collector, sent[-1:])

    assert records(kafka, topic, 199) == [*sent[1:77], *sent[78:], sent[-1]]
    assert dead_letters(collector) == [sent[0], sent[77]]


@pytest.mark.more_kafka
@pytest.mark.parametrize("settings", ["", "compression_codec gzip"], ids=["plain", "gzip"])
def test_many_events_that_are_too_large_are_found_in_few_attempts(
    kafka, kafka_proxy, collect, settings
):
    topic = kafka.topic(settings={"max.message.bytes": 10_000})
    # Each is smaller than the last, so none tells that the next is too large.
    sent = [{"n": n, "text": noise(50 if n % 20 else 60_000 - 10 * n)} for n in range(2000)]
    collector = collect(match(kafka2(kafka_proxy.address, f"topic {topic}\n{settings}")))
    send(collector, sent)
    collector.drain()
    assert records(kafka, topic, 1900) == [it for it in sent if it["n"] % 20]
    assert dead_letters(collector) == sent[::20]
    assert kafka_proxy.count(Api.INIT_PRODUCER_ID) < 50


@pytest.mark.more_kafka
def test_options_that_do_not_fit_a_transaction_stop_nothing(kafka, topic, collect):
    options = {"message.timeout.ms": 300_000, "max.in.flight.requests.per.connection": 10}
    settings = f"topic {topic}\nrdkafka_options {json.dumps(options)}"
    collector = collect(match(kafka2(kafka.address, settings, type="rdkafka2")))
    send(collector, [{"n": 0}])
    assert records(kafka, topic, 1) == [{"n": 0}]
    assert collector.notices() == []


@pytest.mark.more_kafka
def test_200_missing_topics_do_not_hold_up_another(kafka, topic, collect):
    collector = collect(match(kafka2(kafka.address, "", keys="topic")))
    send(collector, [{"topic": unique("missing")} for _ in range(200)])
    collector.wait_for("a failure", lambda: collector.metric("output_retries_total"))
    for count in range(1, 4):
        send(collector, [{"topic": topic}])
        assert len(read(kafka, topic, count)) == count
    collector.wait_for("the rest to stay", lambda: collector.waiting() == 200)


def test_a_missing_topic_and_an_impossible_one_hold_up_no_other(kafka, topic, collect):
    missing = unique("missing")
    collector = collect(match(kafka2(kafka.address, "", keys="topic")))
    send(collector, [{"topic": missing}, {"topic": "not a/topic"}])
    for count in range(1, 4):
        send(collector, [{"topic": topic}])
        assert len(read(kafka, topic, count)) == count
    collector.wait_for("a complaint", lambda: missing in "".join(collector.complaints()))

    kafka.topic(name=missing)
    assert records(kafka, missing, 1) == [{"topic": missing}]
    collector.drain()
    assert dead_letters(collector) == [{"topic": "not a/topic"}]


@pytest.mark.more_kafka
def test_many_topics_at_once_through_a_kill(kafka, kafka_proxy, group, collect):
    topics = [kafka.topic() for _ in range(20)]
    conf = kafka2(kafka_proxy.address, f"transactional_id_prefix {group}", keys="topic")
    collector = collect(match(conf))
    for number in range(4):
        hold = kafka_proxy.hold(steps.COMMIT_WRITE.answered)
        send(collector, [{"topic": it, "n": number} for it in random.sample(topics, len(topics))])
        hold.wait()
        collector.crash()
        hold.drop()
    collector.drain()
    for topic in topics:
        assert [it["n"] for it in records(kafka, topic, 4)] == list(range(4))


@pytest.mark.more_kafka
def test_a_dead_letter_is_delivered_once_it_is_queued_again_for_a_topic_that_takes_it(
    kafka, collect
):
    topic, record = kafka.topic(settings={"max.message.bytes": 2000}), {"text": noise(5000)}
    collector = collect(match(kafka2(kafka.address, f"topic {topic}")))
    send(collector, [record])
    collector.drain()
    assert dead_letters(collector) == [record]
    assert collector.stop() == 0

    kafka.admin.delete_topics([topic])[topic].result()
    kafka.topic(name=topic)
    assert command("buffer", "requeue", collector.state_dir)[0] == 0
    collector.start()
    assert records(kafka, topic, 1) == [record]
    assert dead_letters(collector) == []


@pytest.mark.more_kafka
@pytest.mark.parametrize("step", [steps.PRODUCE.answered, steps.COMMIT_WRITE], ids=str)
def test_a_broker_that_is_killed_in_a_transaction_doubles_nothing(broker, group, collect, step):
    topic = broker.kafka.topic(3)
    with KafkaProxy(broker.kafka, group) as proxy:
        conf = kafka2(proxy.address, f"topic {topic}\ntransactional_id_prefix {group}")
        collector = collect(match(conf))
        sender = collector.sender()
        with steady_load(sender):
            collector.wait_for_writes(2)
            hold = proxy.hold(step)
            hold.wait()
            broker.kill()
            hold.drop()
            broker.start()
        assert_exact(broker.kafka, topic, collector, {sender.name: sender.count})
