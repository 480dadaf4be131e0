"""The tags and records of the three Kafka inputs, and how they begin, wait and report."""

import json
import re
import signal
import time
from pathlib import Path

import msgpack
import pytest
from confluent_kafka.admin import NewPartitions
from harness.events import Tally, assert_exact, line, tally
from harness.kafka import unique
from harness.kafka_proxy import Api
from harness.kafka_scenario import QUICK_GROUP, Feed, Files, kafka_group, kafka_status, match
from harness.process import PATIENCE, wait_for

pytestmark = pytest.mark.kafka

TAG_AND_TIME = "<inject>\ntag_key TAG\ntime_key TIME\ntime_type float\n</inject>"
MOMENT = 1_700_000_000


def source(type, brokers, topic, group, settings=""):
    """Reads the topic from its beginning. `kafka` reads only partition 0."""
    if type == "kafka_group":
        return kafka_group(brokers, topic, group, settings)
    configs = {"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest"}
    lines = {
        "kafka": f"brokers {brokers}\noffset 0",
        "rdkafka_group": f"kafka_configs {json.dumps(configs | QUICK_GROUP)}",
    }[type]
    if "format " not in settings and "<parse>" not in settings:
        settings += "\nformat json"
    return f"<source>\n@type {type}\ntopics {topic}\n{lines}\n{settings}\n</source>\n"


each_input = pytest.mark.parametrize("type", ["kafka_group", "rdkafka_group", "kafka"])


@pytest.fixture
def topic(kafka):
    return kafka.topic()


@pytest.fixture
def read(kafka, topic, group, collect, files):
    """Starts a collector on the topic, and gives the records with their `TAG` and `TIME`."""

    def start(count, settings="", type="kafka_group"):
        conf = source(type, kafka.address, topic, group, settings)
        collect(conf + match(files.output(TAG_AND_TIME)))
        return files.records(count)

    return start


def plain(records):
    return [{k: v for k, v in it.items() if k not in ("TAG", "TIME")} for it in records]


def wait_until_at_the_end(collector):
    def states():
        return [(it["assigned"], it["lag"]) for it in kafka_status(collector)["topics"]]

    collector.wait_for("the end of its only partition", lambda: states() == [(1, 0)])


def flume_event(headers, body):
    """Avro's binary form of `AvroFlumeEvent`."""

    def long(number):
        number, encoded = number * 2, b""
        while number > 127:
            number, encoded = number >> 7, encoded + bytes([number & 127 | 128])
        return encoded + bytes([number])

    def sized(data):
        return long(len(data)) + data

    pairs = b"".join(sized(text.encode()) for pair in headers.items() for text in pair)
    return (long(len(headers)) + pairs if headers else b"") + long(0) + sized(body)


@each_input
def test_the_tag_is_the_topic_and_the_record_is_the_value(kafka, topic, read, type):
    began = time.time()
    with kafka.producer() as producer:
        value = '{"time":1,"text":"é\\n","nested":{"a":[1,2.5,null]}}'
        producer.produce(topic, value, key="k", headers={"h": "v"}, timestamp=MOMENT * 1000)
    [record] = read(1, type=type)
    assert plain([record]) == [json.loads(value)]
    assert record["TAG"] == topic
    assert began - 1 <= record["TIME"] <= time.time()


@each_input
def test_what_kafka_knows_of_a_message_goes_into_the_record(kafka, topic, read, type):
    with kafka.producer() as producer:
        producer.produce(topic, '{"n":0}', timestamp=MOMENT * 1000)
        headers = {"trace": "t1", "over": "header"}
        producer.produce(topic, '{"over":1}', "k1", headers=headers, timestamp=MOMENT * 1000 + 250)
    settings = """
        add_prefix before
        add_suffix after
        time_source kafka
        kafka_message_key key
        add_headers true
        add_offset_in_record true
    """
    first, second = read(2, settings, type)
    assert (first["n"], first.get("key"), first["kafka_offset"]) == (0, None, 0)
    assert second == {
        **headers,
        "key": "k1",
        "kafka_topic": topic,
        "kafka_partition": 0,
        "kafka_offset": 1,
        "TAG": f"before.{topic}.after",
        "TIME": MOMENT + 0.25,
    }


@pytest.mark.parametrize(
    ("settings", "value", "record"),
    [
        ("format text", b"a b", {"message": "a b"}),
        ("format text\nmessage_key line", b"a\nb", {"line": "a\nb"}),
        ("format ltsv", b"a:1\tb:x:y", {"a": "1", "b": "x:y"}),
        ("format msgpack", msgpack.packb({"a": [1], "b": "x"}), {"a": [1], "b": "x"}),
    ],
    ids=["text", "message_key", "ltsv", "msgpack"],
)
def test_a_format(kafka, topic, read, settings, value, record):
    kafka.produce(topic, [value])
    assert plain(read(1, settings)) == [record]


def test_rdkafka_group_takes_a_parse_section(kafka, topic, read):
    kafka.produce(topic, [b"web 200"])
    parse = "<parse>\n@type regexp\nexpression /^(?<host>\\S+) (?<code>\\d+)$/\n</parse>"
    assert plain(read(1, parse, "rdkafka_group")) == [{"host": "web", "code": "200"}]


@pytest.mark.parametrize(
    ("settings", "record"),
    [
        ("time_source record", {"time": MOMENT}),
        ("use_record_time true", {"time": MOMENT}),
        (
            "time_source record\nrecord_time_key at\ntime_format %Y-%m-%d %H:%M:%S %z",
            {"at": "2023-11-14 23:13:20 +0100"},
        ),
    ],
    ids=["number", "use_record_time", "time_format"],
)
def test_the_time_comes_from_the_record(kafka, topic, read, settings, record):
    kafka.produce(topic, [json.dumps(record).encode()])
    assert read(1, settings) == [{**record, "TAG": topic, "TIME": MOMENT}]


@pytest.mark.parametrize("type", ["kafka_group", "kafka"])
def test_each_record_names_its_own_tag(kafka, topic, read, type):
    kafka.produce(topic, [b'{"app":"web"}', b'{"app":"db"}', b'{"app":"web"}'])
    records = read(3, "tag_source record\nrecord_tag_key app\nadd_prefix k", type)
    assert sorted((it["app"], it["TAG"]) for it in records) == [
        ("db", "k.db"),
        ("web", "k.web"),
        ("web", "k.web"),
    ]


def test_partition_key_and_header_go_into_the_path(kafka, group, collect, files):
    topic = kafka.topic(2)
    with kafka.producer() as producer:
        producer.produce(topic, "{}", "k0", partition=0, headers={"app": "web"})
        producer.produce(topic, "{}", "../..", partition=1, headers={"app": "db"})
    settings = "add_offset_in_record true\nadd_headers true\nkafka_message_key key"
    output = files.output(
        path="${kafka_topic}/${kafka_partition}/${app}/${key}/a",
        keys="kafka_topic,kafka_partition,app,key",
    )
    collect(kafka_group(kafka.address, topic, group, settings) + match(output))
    files.records(2)
    first, second = sorted(it.relative_to(files.folder) for it in files.folder.rglob("*.log"))
    assert first.parts[:-1] == (topic, "0", "web", "k0")
    assert second.parts[:3] == (topic, "1", "db") and len(second.parts) == 5


def test_bytes_that_are_not_utf8_stop_nothing(kafka, topic, read):
    kafka.produce_with_header(topic, b'{"n":0}', b"a\xff")
    with kafka.producer() as producer:
        headers = [("bytes", b"\xff"), ("none", None), ("good", b"b")]
        producer.produce(topic, '{"n":1}', b"\xff", headers=headers)
    first, second = plain(read(2, "add_headers true\nkafka_message_key key"))
    assert first == {"n": 0, "key": None, "a\ufffd": "v"}
    assert second == {"n": 1, "key": "\ufffd", "bytes": "\ufffd", "none": None, "good": "b"}


def test_a_flume_events_time_is_its_header(kafka, topic, read):
    kafka.produce(topic, [flume_event({"timestamp": str(MOMENT * 1000 + 500)}, b'{"n":0}')])
    records = read(1, "parse_as_flume_event true\ntime_source kafka")
    assert records == [{"n": 0, "TAG": topic, "TIME": MOMENT + 0.5}]


def test_flumes_events(kafka, topic, read):
    body = "x" * 300
    kafka.produce(
        topic, [flume_event({"host": "w1", "a": ""}, b"one"), flume_event({}, b"x" * 300)]
    )
    records = read(2, "parse_as_flume_event true\nformat text\nadd_headers true")
    assert plain(records) == [{"message": "one", "host": "w1", "a": ""}, {"message": body}]


@pytest.mark.parametrize("type", ["kafka_group", "rdkafka_group", "kafka", "flume"])
def test_a_message_that_does_not_parse_goes_to_error_once(
    kafka, topic, group, collect, files, tmp_path, type
):
    values, settings = [b'{"n":0}', b'{"n":', b"[1]", b'{"n":3}'], ""
    if type == "flume":
        values = [flume_event({}, values[0]), b"~~~", b"\x02", flume_event({}, values[3])]
        type, settings = "kafka_group", "parse_as_flume_event true"
    kafka.produce(topic, values)
    errors = Files(tmp_path)
    conf = source(type, kafka.address, topic, group, settings) + match(files.output())
    collector = collect(f"{conf}<label @ERROR>\n{match(errors.output())}</label>")
    files.records(2)
    errors.records(2)
    collector.crash()
    kafka.produce(topic, values[:1])

    assert files.numbers(3) == [0, 3, 0]
    collector.drain()
    assert errors.records() == [
        {"kafka_topic": topic, "kafka_partition": 0, "kafka_offset": n, "message": it.decode()}
        for n, it in enumerate(values)
        if n in (1, 2)
    ]


def test_without_an_error_label_bad_and_empty_messages_block_nothing(kafka, topic, read):
    kafka.produce(topic, [b"{", None, b"", b"\xff\x00", b'{"n":4}'])
    assert plain(read(1)) == [{"n": 4}]


def test_each_codec(kafka, topic, read):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    sent = [{"codec": codec, "text": "a" * 1000} for codec in codecs for _ in range(20)]
    for codec in codecs:
        values = [json.dumps(it).encode() for it in sent if it["codec"] == codec]
        kafka.produce(topic, values, {"compression.type": codec})
    assert plain(read(len(sent))) == sent


@pytest.mark.more_kafka
def test_a_message_that_is_larger_than_a_fetch_and_a_batch(kafka, group, collect, files):
    topic = kafka.topic(settings={"max.message.bytes": 8 << 20})
    kafka.produce(topic, [b"a" * 6_000_000, b"b"])
    collect(kafka_group(kafka.address, topic, group, "format text") + match(files.output()))
    assert [len(it["message"]) for it in files.records(2)] == [6_000_000, 1]


@each_input
def test_aborted_transactions_are_not_read_and_leave_no_lag(
    kafka, topic, group, collect, files, type
):
    with kafka.producer({"transactional.id": unique("writer")}) as producer:
        producer.init_transactions(PATIENCE)
        for number in range(5):
            producer.begin_transaction()
            producer.produce(topic, json.dumps({"n": number}))
            producer.flush(PATIENCE)
            producer.commit_transaction() if number % 2 else producer.abort_transaction()
    collector = collect(source(type, kafka.address, topic, group) + match(files.output()))
    assert files.numbers(2) == [1, 3]
    collector.wait_for(
        "no lag", lambda: [it["lag"] for it in kafka_status(collector)["topics"]] == [0]
    )
    assert collector.metric("kafka_missed_messages_total") == 0


def test_a_regexp_takes_the_topics_that_match_and_those_made_later(kafka, group, collect, files):
    stem, named = unique("web"), kafka.topic()
    names = [f"{stem}.a", named, f"{stem}.b"]
    for name in (names[0], f"{stem}-other"):
        kafka.produce(kafka.topic(name=name), [b"{}"])
    kafka.produce(named, [b"{}"])
    conf = kafka_group(kafka.address, f"/{stem}\\..*/, {named}", group, "refresh_topic_interval 1")
    collect(conf + match(files.output(TAG_AND_TIME)))
    files.records(2)
    kafka.produce(kafka.topic(name=names[2]), [b"{}"])
    assert sorted(it["TAG"] for it in files.records(3)) == sorted(names)


@pytest.mark.more_kafka
@pytest.mark.parametrize("from_beginning", ["true", "false"])
def test_a_partition_that_is_added_is_read_from_its_beginning(
    kafka, topic, group, collect, files, from_beginning
):
    settings = f"refresh_topic_interval 1\nstart_from_beginning {from_beginning}"
    collector = collect(kafka_group(kafka.address, topic, group, settings) + match(files.output()))
    wait_until_at_the_end(collector)
    # The messages are there before it learns of their partition.
    collector.send_signal(signal.SIGSTOP)
    kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    wait_for("the partition", lambda: len(kafka.ends(topic)) == 2)
    kafka.produce(topic, [b'{"n":%d}' % number for number in range(6)])
    collector.send_signal(signal.SIGCONT)
    assert sorted(files.numbers(6)) == list(range(6))


def test_a_missing_topic_is_named_and_holds_up_no_other(kafka, group, collect, files):
    feed, missing = Feed(kafka), unique("missing")
    feed.send(10)
    topics = f"{missing},{feed.topic}"
    conf = kafka_group(kafka.address, topics, group, "refresh_topic_interval 1")
    collector = collect(conf + match(files.output()))
    files.assert_exact(collector, feed)
    collector.wait_for("a complaint", lambda: missing in "".join(collector.complaints()))
    kafka.produce(kafka.topic(name=missing), [b'{"n":10}'])
    assert files.numbers(11) == list(range(11))


@pytest.mark.parametrize("type", ["kafka_group", "rdkafka_group"])
def test_it_takes_over_a_group_at_its_committed_offsets(kafka, group, collect, files, type):
    feed = Feed(kafka, 3)
    feed.send(50)
    kafka.set_offsets(group, feed.topic, {0: 30, 1: 50})
    collect(source(type, kafka.address, feed.topic, group) + match(files.output()))
    feed.wait_until_committed(group)
    assert sorted((it["sender"][-1], it["n"]) for it in files.records(70)) == [
        *(("0", number) for number in range(30, 50)),
        *(("2", number) for number in range(50)),
    ]


@pytest.mark.parametrize("type", ["kafka_group", "kafka"])
def test_a_start_at_the_end_skips_only_what_was_there_at_first(kafka, group, collect, files, type):
    feed = Feed(kafka)
    feed.send(10)
    conf = source(type, kafka.address, feed.topic, group).replace("offset 0", "")
    if type == "kafka_group":
        conf = kafka_group(kafka.address, feed.topic, group, "start_from_beginning false")
    collector = collect(conf + match(files.output()))
    with feed.steadily(1):
        first = files.numbers(1)[0]
    collector.kill()
    feed.send(10)
    collector.start()
    assert first >= 10
    assert files.numbers(feed.count - first) == list(range(first, feed.count))


def test_a_partition_that_was_quiet_until_a_stop_loses_nothing(kafka, group, collect, files):
    feed = Feed(kafka)
    feed.send(10)
    conf = kafka_group(kafka.address, feed.topic, group, "start_from_beginning false")
    collector = collect(conf + match(files.output()))
    wait_until_at_the_end(collector)
    assert collector.stop() == 0
    feed.send(10)
    collector.start()
    assert files.numbers(10) == list(range(10, 20))


def test_the_kafka_input_resumes_each_partition_after_kills(kafka, collect, tmp_path):
    feed, stores = Feed(kafka, 2), [Files(tmp_path), Files(tmp_path)]
    sections = "".join(
        f"<topic>\ntopic {feed.topic}\npartition {it}\noffset 0\n</topic>\n" for it in range(2)
    )
    conf = f"<source>\n@type kafka\nbrokers {kafka.address}\n{sections}</source>\n"
    collector = collect(conf + match(*(store.output() for store in stores)))
    with feed.steadily(50):
        for _ in range(5):
            collector.wait_for("events", lambda: collector.events("received"))
            collector.crash()
    for store in stores:
        store.assert_exact(collector, feed)


def test_the_metrics_are_those_of_the_manual(kafka, topic, group, collect, files):
    collector = collect(kafka_group(kafka.address, topic, group) + match(files.output()))
    wait_until_at_the_end(collector)
    manual = (Path(__file__).parents[2] / "docs" / "monitoring.md").read_text()
    listed = set(re.findall(r"logchute_kafka_\w+", manual))
    served = set(re.findall(r"^logchute_kafka_\w+", collector.get("/metrics"), re.M))
    assert listed and served == listed


def test_a_full_buffer_pauses_the_fetch_and_keeps_the_member(kafka, group, collect, files):
    feed = Feed(kafka, 2)
    feed.send(2000)
    files.folder.write_text("A file in place of the folder fails every write.")
    configs = {"max.poll.interval.ms": QUICK_GROUP["session.timeout.ms"]}
    conf = kafka_group(kafka.address, feed.topic, group, "max_batch_size 100", configs)
    collector = collect(conf + match(files.output(buffer="total_limit_size 64k")))
    collector.wait_for("a full buffer", lambda: kafka_status(collector)["is_waiting_for_room"])
    members = kafka.members(group)
    time.sleep(2.5 * configs["max.poll.interval.ms"] / 1000)

    assert len(members) == 1 and kafka.members(group) == members
    claimed = sum(kafka.offsets(group, feed.topic).values())
    assert 0 < claimed == collector.waiting() < feed.count
    feed.send(5)
    lag = feed.count - claimed
    expected = [{"name": feed.topic, "partitions": 2, "assigned": 2, "lag": lag}]
    collector.wait_for(f"a lag of {lag}", lambda: kafka_status(collector)["topics"] == expected)
    assert collector.metric("kafka_lag_messages") == lag
    assert f'topic="{feed.topic}"' in collector.get("/metrics")

    files.folder.unlink()
    files.assert_exact(collector, feed)
    collector.wait_for("no lag", lambda: collector.metric("kafka_lag_messages") == 0)
    assert kafka.members(group) == members


@pytest.mark.more_kafka
def test_a_stop_with_a_full_buffer_loses_nothing(kafka, group, collect, files):
    feed = Feed(kafka)
    feed.send(2000)
    files.folder.write_text("A file in place of the folder fails every write.")
    conf = kafka_group(kafka.address, feed.topic, group, "max_batch_size 100")
    collector = collect(conf + match(files.output(buffer="total_limit_size 64k")))
    collector.wait_for("a full buffer", lambda: kafka_status(collector)["is_waiting_for_room"])
    assert collector.stop() == 0
    files.folder.unlink()
    collector.start()
    files.assert_exact(collector, feed)


@each_input
def test_brokers_that_are_away_delay_neither_the_start_nor_other_inputs(
    kafka, kafka_proxy, group, collect, files, tmp_path, type
):
    feed, forwarded = Feed(kafka), Files(tmp_path)
    feed.send(10)
    kafka_proxy.is_away = True
    conf = source(type, kafka_proxy.address, feed.topic, group)
    collector = collect(conf + match(forwarded.output(), pattern="app") + match(files.output()))
    sender = collector.sender()
    sender.send(10)
    collector.drain()
    assert_exact({"a": b"".join(forwarded.contents())}, sender)
    collector.wait_for("the notice", lambda: "kafka_failing" in collector.notices())
    assert kafka_proxy.address in kafka_status(collector)["error"]
    assert collector.stop() == 0

    collector.start()
    kafka_proxy.is_away = False
    files.assert_exact(collector, feed)
    collector.wait_for("the notice to end", lambda: not collector.notices())


def test_reloads_under_load_lose_and_double_nothing(kafka, kafka_proxy, group, collect, files):
    feeds = [Feed(kafka, 2), Feed(kafka)]

    def conf(count, settings=""):
        topics = ",".join(feed.topic for feed in feeds[:count])
        return kafka_group(kafka_proxy.address, topics, group, settings) + match(files.output())

    collector = collect(conf(1))
    with feeds[0].steadily(), feeds[1].steadily():
        for number, text in enumerate([conf(1), conf(1, "max_batch_size 50"), conf(2)], 1):
            files.records(len(files.lines()) + 20)
            collector.configure(text)
            collector.send_signal(signal.SIGHUP)
            collector.wait_for(
                "the reload", lambda n=number: collector.metric("reloads_total") == n
            )
    sent = feeds[0].sent | feeds[1].sent
    collector.wait_for("every event", lambda: not tally(files.contents(), sent).lost)
    collector.drain()
    assert tally(files.contents(), sent) == Tally()
    assert len(kafka.private_groups(group)) == 1
    assert kafka_proxy.count(Api.OFFSET_COMMIT) == 0


@pytest.mark.more_kafka
def test_two_sources_of_one_collector_share_a_buffer(kafka, group, collect, files):
    feeds = [Feed(kafka), Feed(kafka)]
    sources = [kafka_group(kafka.address, it.topic, f"{group}-{n}") for n, it in enumerate(feeds)]
    collector = collect("".join(sources) + match(files.output()))
    with feeds[0].steadily(), feeds[1].steadily():
        for _ in range(3):
            collector.wait_for("events", lambda: collector.events("received") > 100)
            collector.crash()
    sent = feeds[0].sent | feeds[1].sent
    last = [line(name, count - 1).rstrip() for name, count in sent.items()]
    collector.wait_for("the last events", lambda: set(last) <= set(files.lines()))
    assert tally(files.contents(), sent) == Tally()
