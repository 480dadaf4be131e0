"""A Router that spreads one folder over two subclusters."""

import pytest
from harness import faults
from harness.cluster import USER
from harness.collector import webhdfs
from harness.events import assert_exact
from harness.federation import SUBCLUSTERS, Federation
from harness.proxy import relay
from harness.scenario import ROUND, assert_delivered, send_rounds, send_until_uploading

CLUSTER = {"kind": Federation}


def begin_in_the_second(cluster, path):
    url = cluster.url(SUBCLUSTERS[1], path)
    cluster.hdfs.run("fs", "-touchz", url)
    cluster.hdfs.run("fs", "-chown", USER, url)


def assert_none_is_hidden_by_another(cluster, folder):
    first, second = cluster.paths(folder)
    assert not set(first) & set(second)


@pytest.mark.parametrize(("order", "existing"), [("HASH_ALL", "abcd"), ("RANDOM", "")])
def test_spoiled_uploads_land_once(cluster, proxy, folder, collect, order, existing):
    cluster.mount(folder, order)
    for name in existing:
        begin_in_the_second(cluster, f"{folder}/{name}.log")
    spoiled = [faults.reply_lost, faults.cut_half_way, faults.false_success, faults.lands_late]
    run = [relay] * 4 + [step for fault in spoiled * 2 for step in (fault, relay)]
    proxy.choose = lambda call: run.pop(0) if call.is_upload and run else relay
    conf = cluster.addresses.through(proxy).conf
    collector = collect(webhdfs(conf, f"{folder}/${{tag[1]}}.log", keys="tag"))
    senders = [collector.sender(name) for name in "abcd"]
    while run:
        for sender in senders:
            sender.send(ROUND, f"app.{sender.name}")
            collector.drain()

    assert_delivered(collector, cluster.hdfs, folder, *senders, proxy=proxy)
    assert_none_is_hidden_by_another(cluster, folder)


def test_a_published_file_takes_no_name_that_the_other_subcluster_has(cluster, folder, collect):
    cluster.mount(folder, "RANDOM")
    roll = f"<roll>\nrecords {ROUND}\n</roll>"
    collectors = [collect(webhdfs(cluster.addresses.conf, f"{folder}/a.log", roll)) for _ in "ab"]
    senders = [collector.sender(f"app{n}") for n, collector in enumerate(collectors)]
    for _ in range(6):
        for collector, sender in zip(collectors, senders, strict=True):
            send_rounds(collector, sender, 1)
            collector.wait_for(
                "the file's name", lambda: all(f.visible for f in cluster.hdfs.files(folder))
            )

    assert_none_is_hidden_by_another(cluster, folder)
    assert_exact(cluster.hdfs.contents(folder), *senders)


def test_a_torn_file_is_not_left_beside_its_replacement(cluster, proxy, folder, collect):
    cluster.mount(folder, "RANDOM")
    conf = cluster.addresses.through(proxy).conf
    collector = collect(webhdfs(conf, f"{folder}/${{tag}}.log", keys="tag"))
    sender = collector.sender()
    for number in range(6):
        run = [faults.request_lost, faults.cut_half_way]
        proxy.choose = lambda call, run=run: run.pop(0) if call.is_upload and run else relay
        sender.send(ROUND, f"app.{number}")
        collector.drain()

    assert_delivered(collector, cluster.hdfs, folder, sender, proxy=proxy)
    assert_none_is_hidden_by_another(cluster, folder)


@pytest.mark.long
def test_a_file_in_a_subcluster_that_is_down_is_waited_for(cluster, proxy, folder, collect):
    cluster.mount(folder, "HASH_ALL")
    begin_in_the_second(cluster, f"{folder}/a.log")
    collector = collect(webhdfs(cluster.addresses.through(proxy).conf, f"{folder}/a.log"))
    sender = collector.sender()
    send_rounds(collector, sender, 1)

    def lands_and_its_namenode_dies(exchange):
        reply = exchange.forward()
        cluster.namenodes[1].kill()
        exchange.answer(reply)

    proxy.choose = faults.Schedule(lands_and_its_namenode_dies, limit=1)
    send_until_uploading(collector, sender, proxy)
    collector.wait_for("a failure", collector.complaints)
    cluster.heal()

    assert_delivered(collector, cluster.hdfs, folder, sender, proxy=proxy)
    assert [file.name for file in cluster.hdfs.files(folder)] == ["a.log"]
