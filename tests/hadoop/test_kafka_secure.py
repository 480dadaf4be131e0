"""TLS, logins and rights on a real broker, and what `logchute check` says of them."""

import json
import re
import time

import pytest
from harness.cluster import USER
from harness.diagnosis import check, command
from harness.events import tally
from harness.kafka import unique
from harness.kafka_scenario import Feed, kafka2, kafka_group, kafka_status, match
from harness.kafka_secure import LIMITED, PASSWORD
from harness.process import free_port, wait_for
from harness.secure import TICKET_SECONDS, Authority

pytestmark = pytest.mark.kafka

DISCARD = match("@type null")


@pytest.fixture
def kafka(secure_broker):
    return secure_broker.kafka


@pytest.fixture
def env(secure_broker, tmp_path):
    return secure_broker.kdc.env | {"KRB5CCNAME": f"FILE:{tmp_path / 'tickets'}"}


def login(broker, way):
    """The address and the lines of a conf."""
    trust = f"ssl_ca_cert {broker.authority.certificate}"
    password = f"username {USER}\npassword {PASSWORD}"
    kerberos = f"principal {broker.principal}\nkeytab {broker.keytab}"
    if way == "client certificate":
        certificate, key = broker.authority.issue(USER)
        trust += f"\nssl_client_cert {certificate}\nssl_client_cert_key {key}"
    listener, lines = {
        "TLS": ("TLS", trust),
        "client certificate": ("MUTUAL", trust),
        "PLAIN": ("SASL_SSL", f"{trust}\n{password}"),
        "SCRAM-SHA-256": ("SASL_SSL", f"{trust}\n{password}\nscram_mechanism sha256"),
        "SCRAM-SHA-512": ("SASL_SSL", f"{trust}\n{password}\nscram_mechanism sha512"),
        "SCRAM without TLS": (
            "SASL_PLAINTEXT",
            f"{password}\nscram_mechanism sha512\nsasl_over_ssl false",
        ),
        "Kerberos": ("SASL_SSL", f"{trust}\n{kerberos}"),
        "Kerberos without TLS": ("SASL_PLAINTEXT", f"{kerberos}\nsasl_over_ssl false"),
    }[way]
    return broker.address(listener), lines


def limited(broker):
    brokers, lines = login(broker, "PLAIN")
    return brokers, lines.replace(f"username {USER}", f"username {LIMITED}")


def relay(brokers, lines, feed, topic, group):
    """From the feed to the topic, with one login for both."""
    output = kafka2(brokers, f"{lines}\ntopic {topic}")
    return kafka_group(brokers, feed.topic, group, lines) + match(output)


def wait_until_relayed(kafka, feed, topic):
    found = wait_for("every event", lambda: len(it := kafka.read(topic)) >= feed.count and it)
    assert [json.loads(it.value())["n"] for it in found] == list(range(feed.count))


def at_least_once_warnings(collector):
    return re.findall(r"\[warn\].*at.least.once.*", collector.log)


@pytest.mark.parametrize(
    "way",
    [
        "TLS",
        "client certificate",
        "PLAIN",
        "SCRAM-SHA-256",
        "SCRAM-SHA-512",
        pytest.param("SCRAM without TLS", marks=pytest.mark.more_kafka),
        "Kerberos",
        pytest.param("Kerberos without TLS", marks=pytest.mark.more_kafka),
    ],
)
def test_a_way_in(secure_broker, kafka, group, collect, env, tmp_path, way):
    feed, topic = Feed(kafka), kafka.topic()
    conf = relay(*login(secure_broker, way), feed, topic, group)
    feed.send(100)
    assert check(tmp_path, conf, env) == []
    assert (kafka.offsets(group, feed.topic), kafka.read(topic)) == ({}, [])

    collector = collect(conf, env=env, arguments=["-vv"])
    wait_until_relayed(kafka, feed, topic)
    assert collector.complaints() == []
    assert collector.metric("kafka_at_least_once") == 0
    routes = ("/api/plugins.json?debug=1", "/api/config.json", "/status.json", "/metrics")
    assert PASSWORD not in "".join([collector.log, *map(collector.get, routes)])


def test_librdkafkas_own_properties_log_in_and_stay_secret(secure_broker, kafka, group, collect):
    feed, topic, brokers = Feed(kafka), kafka.topic(), secure_broker.address("SASL_SSL")
    properties = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": str(secure_broker.authority.certificate),
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": USER,
        "sasl.password": PASSWORD,
    }
    reading = {"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest"}
    source = f"""
        <source>
          @type rdkafka_group
          topics {feed.topic}
          format json
          kafka_configs {json.dumps(properties | reading)}
        </source>
    """
    settings = f"topic {topic}\nrdkafka_options {json.dumps(properties)}"
    feed.send(10)
    collector = collect(source + match(kafka2(brokers, settings, type="rdkafka2")))
    wait_until_relayed(kafka, feed, topic)
    said = [
        collector.log,
        command("-c", collector.conf_path, "--dry-run", "-vv")[1],
        *map(collector.get, ("/api/plugins.json?debug=1", "/api/config.json", "/status.json")),
    ]
    assert PASSWORD not in "".join(said)


@pytest.mark.more_kafka
def test_a_keytab_outlasts_its_tickets(secure_broker, kafka, group, collect, env):
    feed, topic = Feed(kafka), kafka.topic()
    collect(relay(*login(secure_broker, "Kerberos"), feed, topic, group), env=env)
    feed.send(10)
    wait_until_relayed(kafka, feed, topic)
    time.sleep(TICKET_SECONDS + 1)
    # Only a new connection needs a ticket.
    secure_broker.kill()
    secure_broker.start()
    feed.send(10)
    wait_until_relayed(kafka, feed, topic)


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_named(secure_broker, kafka, group, collect, tmp_path, way):
    brokers, lines = login(secure_broker, way)
    conf = relay(brokers, lines.replace(PASSWORD, "wr0ng"), Feed(kafka), kafka.topic(), group)
    failures = check(tmp_path, conf)
    assert len(failures) == 2
    assert all(it.startswith("login") and "`password`" in it for it in failures)

    collector = collect(conf)
    collector.sender().send(1)
    collector.wait_for("both", lambda: sum("`password`" in it for it in collector.complaints()) > 1)
    assert "`password`" in kafka_status(collector)["error"]
    assert "wr0ng" not in collector.log + "".join(failures)


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ("another authority", "ssl_ca_cert"),
        ("no client certificate", "ssl_client_cert"),
        ("no TLS", "TLS"),
        ("no login", "username"),
        ("another keytab", "keytab"),
        ("another service", "service_name"),
        ("another port", "refused"),
    ],
)
@pytest.mark.more_kafka
def test_check_names_a_mistake(secure_broker, kafka, group, env, tmp_path, mistake, named):
    address, (_, trust) = secure_broker.address, login(secure_broker, "TLS")
    _, kerberos = login(secure_broker, "Kerberos")
    brokers, lines = {
        "another authority": (
            address("TLS"),
            f"ssl_ca_cert {Authority(tmp_path / 'other').certificate}",
        ),
        "no client certificate": (address("MUTUAL"), trust),
        "no TLS": (address("TLS"), ""),
        "no login": (address("SASL_SSL"), trust),
        "another keytab": (address("SASL_SSL"), kerberos.replace(f"{USER}.keytab", "kafka.keytab")),
        "another service": (address("SASL_SSL"), f"{kerberos}\nservice_name other"),
        "another port": (f"127.0.0.1:{free_port()}", ""),
    }[mistake]
    [failure] = check(tmp_path, kafka_group(brokers, kafka.topic(), group, lines) + DISCARD, env)
    assert failure.startswith(("brokers", "login")) and named in failure


def test_check_names_a_missing_topic(kafka, group, tmp_path):
    missing = unique("missing")
    conf = kafka_group(kafka.address, missing, group)
    failures = check(tmp_path, conf + match(kafka2(kafka.address, f"topic {missing}")))
    assert len(failures) == 2
    assert all(it.startswith("topic") and missing in it for it in failures)


def test_check_names_each_right_that_a_source_lacks(secure_broker, kafka, group, tmp_path):
    topic, (brokers, lines) = kafka.topic(), limited(secure_broker)
    conf = tmp_path / "check.conf"
    conf.write_text(kafka_group(brokers, topic, group, lines) + DISCARD)
    for right, kind, name in [
        ("Read", "topic", topic),
        ("Read", "group", group),
        ("Write", "transactional_id", f"{group}."),
        ("Read", "group", f"{group}."),
    ]:
        status, printed = command("check", "-c", conf)
        assert [it for it in printed.splitlines() if right in it and name in it]
        # Without the rights for transactions it still works.
        assert status == 1 or name.endswith(".")
        secure_broker.allow(right, kind, name)
    assert check(tmp_path, conf.read_text()) == []


def test_check_names_each_right_that_an_output_lacks(secure_broker, kafka, group, tmp_path):
    topic, (brokers, lines) = kafka.topic(), limited(secure_broker)
    conf = tmp_path / "check.conf"
    conf.write_text(match(kafka2(brokers, f"{lines}\ntopic {topic}\nclient_id {group}")))
    secure_broker.allow("Describe", "topic", topic)
    for right, kind, name in [
        ("Write", "topic", topic),
        ("Write", "transactional_id", f"{group}."),
        ("Read", "group", f"{group}."),
        ("Read", "topic", topic),
    ]:
        _, printed = command("check", "-c", conf)
        assert [it for it in printed.splitlines() if right in it and name in it]
        secure_broker.allow(right, kind, name)
    assert check(tmp_path, conf.read_text()) == []
    assert kafka.read(topic) == []


@pytest.mark.parametrize("kind", ["topic", "group"])
def test_a_source_names_a_missing_right_and_goes_on_once_it_has_it(
    secure_broker, kafka, group, collect, files, kind
):
    feed, (brokers, lines) = Feed(kafka), limited(secure_broker)
    feed.send(10)
    names = {"topic": feed.topic, "group": group}
    name = names.pop(kind)
    secure_broker.allow("Read", *names.popitem())
    secure_broker.allow("Describe", "topic", feed.topic)
    secure_broker.allow("Read", "group", f"{group}.")
    secure_broker.allow("Write", "transactional_id", f"{group}.")
    collector = collect(kafka_group(brokers, feed.topic, group, lines) + match(files.output()))
    error = collector.wait_for("the error", lambda: kafka_status(collector)["error"])
    assert "Read" in error and name in error

    secure_broker.allow("Read", kind, name)
    files.assert_exact(collector, feed)
    assert kafka_status(collector)["at_least_once"] is None


@pytest.mark.parametrize(
    ("given", "lacking"),
    [(("Read", "group"), "Write"), (("Write", "transactional_id"), "Read")],
    ids=["no transactional id", "no private group"],
)
def test_a_source_without_the_rights_for_transactions_is_at_least_once(
    secure_broker, kafka, group, collect, files, given, lacking
):
    feed, (brokers, lines) = Feed(kafka), limited(secure_broker)
    secure_broker.allow("Read", "topic", feed.topic)
    secure_broker.allow("Read", "group", group)
    secure_broker.allow(*given, f"{group}.")
    collector = collect(kafka_group(brokers, feed.topic, group, lines) + match(files.output()))
    for _ in range(3):
        feed.send(10)
        feed.wait_until_committed(group)
    files.assert_exact(collector, feed)

    [warning] = at_least_once_warnings(collector)
    for text in (warning, kafka_status(collector)["at_least_once"]):
        assert lacking in text and f"{group}." in text
    assert collector.notices() == ["at_least_once"]
    assert collector.metric("kafka_at_least_once") == 1
    assert "at least once" in command("status", collector.monitor_address)[1].lower()

    with feed.steadily():
        files.records(feed.count + 20)
        collector.crash()
    wait_for("every event", lambda: not tally(files.contents(), feed.sent).lost)


@pytest.mark.parametrize("has_transactions", [False, True], ids=["only Write", "no Read"])
def test_an_output_without_the_rights_for_transactions_is_at_least_once(
    secure_broker, kafka, group, collect, has_transactions
):
    topic, (brokers, lines) = kafka.topic(), limited(secure_broker)
    secure_broker.allow("Write", "topic", topic)
    if has_transactions:
        secure_broker.allow("Write", "transactional_id", f"{group}.")
        secure_broker.allow("Read", "group", f"{group}.")
    collector = collect(match(kafka2(brokers, f"{lines}\ntopic {topic}\nclient_id {group}")))
    sender = collector.sender()
    for _ in range(3):
        sender.send(10)
        collector.drain()

    wait_until_relayed(kafka, sender, topic)
    [warning] = at_least_once_warnings(collector)
    [output] = collector.status()["outputs"]
    for text in (warning, output["at_least_once"]):
        assert ("Read" in text and topic in text) if has_transactions else "Write" in text
    assert collector.notices() == ["at_least_once"]


def test_an_output_names_a_missing_right_and_keeps_its_events(secure_broker, kafka, group, collect):
    topic, (brokers, lines) = kafka.topic(), limited(secure_broker)
    secure_broker.allow("Read", "topic", topic)
    secure_broker.allow("Write", "transactional_id", f"{group}.")
    secure_broker.allow("Read", "group", f"{group}.")
    collector = collect(match(kafka2(brokers, f"{lines}\ntopic {topic}\nclient_id {group}")))
    sender = collector.sender()
    sender.send(10)
    collector.wait_for(
        "a complaint",
        lambda: [it for it in collector.complaints() if "Write" in it and topic in it],
    )
    secure_broker.allow("Write", "topic", topic)
    wait_until_relayed(kafka, sender, topic)
    assert at_least_once_warnings(collector) == []
