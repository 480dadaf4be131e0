"""NameNodes that step down, die, freeze and restart."""

import signal
from contextlib import ExitStack, contextmanager

import pytest
from harness.cluster import USER
from harness.collector import webhdfs
from harness.events import steady_load
from harness.scenario import EVENTS, ROUND, assert_delivered, send_rounds

CLUSTER = {"namenodes": 3, "datanodes": 3, "httpfs": True}


class Writers:
    """A collector that talks to the NameNodes, and one that goes through HttpFS."""

    def __init__(self, cluster, folder, collect, namenodes):
        self.hdfs = cluster.hdfs
        self.ways = []
        confs = {"webhdfs": namenodes}
        if cluster.gateways:
            confs["httpfs"] = cluster.addresses.httpfs_conf
        for name, conf in confs.items():
            collector = collect(webhdfs(conf, f"{folder}/{name}/a.log", "read_timeout 5"))
            self.ways.append((collector, collector.sender(), f"{folder}/{name}"))

    @contextmanager
    def under_load(self):
        """Writes are going on when the block begins, and again before it is left."""
        with ExitStack() as loads:
            for _, sender, _ in self.ways:
                loads.enter_context(steady_load(sender))
            self.wait_for_writes()
            yield
            self.wait_for_writes()

    def wait_for_writes(self):
        for collector, _, _ in self.ways:
            collector.wait_for_writes(3)

    def wait_for_log(self, text):
        for collector, _, _ in self.ways:
            collector.wait_for_log(text)

    def assert_exact(self):
        for collector, sender, folder in self.ways:
            sender.send(max(EVENTS - sender.count, ROUND))
            assert_delivered(collector, self.hdfs, folder, sender)


@pytest.fixture
def writers(cluster, folder, collect):
    return Writers(cluster, folder, collect, cluster.addresses.conf)


def next_namenode(cluster):
    return (cluster.active + 1) % len(cluster.namenodes)


def test_three_namenodes_fail_over_in_a_ring_under_load(cluster, writers):
    with writers.under_load():
        for _ in range(6):
            cluster.fail_over(next_namenode(cluster))
            writers.wait_for_writes()
    writers.assert_exact()


def test_standby_namenode_takes_over_both_ways_and_from_a_dead_one(cluster, folder, collect):
    first, second = cluster.active, next_namenode(cluster)
    pair = f"""
        namenode {cluster.namenodes[first].address}
        standby_namenode {cluster.namenodes[second].address}
        username {USER}
    """
    writers = Writers(cluster, folder, collect, pair)
    with writers.under_load():
        for to in (second, first):
            cluster.fail_over(to)
            writers.wait_for_writes()
        cluster.namenodes[first].kill()
        cluster.fail_over(second)
    writers.assert_exact()


def test_a_frozen_namenode_is_waited_out(cluster, writers):
    namenode = cluster.namenodes[cluster.active]
    with writers.under_load():
        namenode.send_signal(signal.SIGSTOP)
        try:
            for collector, _, _ in writers.ways:
                collector.wait_for("a failure", collector.complaints)
        finally:
            namenode.send_signal(signal.SIGCONT)
    writers.assert_exact()


def test_a_namenode_restart_is_waited_out(cluster, writers):
    with writers.under_load():
        cluster.namenodes[cluster.active].kill()
        cluster.heal()
    writers.assert_exact()


def test_safe_mode_is_waited_out(cluster, writers):
    with writers.under_load():
        cluster.safe_mode("enter")
        try:
            writers.wait_for_log("safe mode")
        finally:
            cluster.safe_mode("leave")
    writers.assert_exact()


def test_a_collector_starts_and_buffers_with_no_active_namenode(cluster, folder, collect):
    cluster.hdfs.run("haadmin", "-transitionToStandby", f"nn{cluster.active}")
    collector = collect(webhdfs(cluster.addresses.conf, f"{folder}/a.log"))
    sender = collector.sender()
    sender.send(EVENTS)
    collector.wait_for_log("standby")

    cluster.fail_over(next_namenode(cluster))
    send_rounds(collector, sender, 1)
    assert_delivered(collector, cluster.hdfs, folder, sender)
