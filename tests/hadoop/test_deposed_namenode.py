"""A NameNode that goes on answering after another has taken over."""

import pytest
from harness.cluster import USER
from harness.collector import webhdfs
from harness.journaled import JournaledCluster
from harness.scenario import ROUND, assert_delivered, send_rounds

CLUSTER = {"kind": JournaledCluster}
# A collector that believes the deposed NameNode has doubled the batch after this many.
TRIES = 4


@pytest.fixture
def write_past_it(cluster, folder, collect):
    """Deposes the NameNode that a collector talks to. Its next write lands through the other."""

    def write(conf, name="a.log", settings=""):
        if cluster.active != 1:
            cluster.fail_over(1)
        collector = collect(webhdfs(conf, f"{folder}/{name}", settings))
        sender = collector.sender()
        send_rounds(collector, sender, 2)
        assert_delivered(collector, cluster.hdfs, folder, sender)

        deposed = cluster.depose_the_second()
        sender.send(ROUND)
        collector.wait_for(
            "the write, or several tries at it",
            lambda: collector.waiting() == 0 or collector.metric("output_retries_total") >= TRIES,
        )
        # Hadoop's own client would believe it too.
        deposed.kill()
        return collector, sender

    return write


@pytest.mark.parametrize(
    ("name", "settings"),
    [("a.log", ""), pytest.param("${chunk_id}.log", "append false", marks=pytest.mark.long)],
    ids=["append", "create"],
)
def test_a_collector_that_knows_both_moves_on(cluster, folder, write_past_it, name, settings):
    collector, sender = write_past_it(cluster.addresses.conf, name, settings)
    send_rounds(collector, sender, 2)

    assert_delivered(collector, cluster.hdfs, folder, sender)
    assert all(file.visible for file in cluster.hdfs.files(folder))
    assert collector.metric("output_retries_total") < TRIES


def test_a_collector_that_knows_only_that_one_makes_it_stop(cluster, folder, write_past_it):
    namenode = cluster.namenodes[1]
    refusals = namenode.log.count("flush failed")
    collector, sender = write_past_it(f"namenode {namenode.address}\nusername {USER}")
    cluster.heal()
    cluster.fail_over(1)

    assert_delivered(collector, cluster.hdfs, folder, sender)
    assert namenode.log.count("flush failed") > refusals
