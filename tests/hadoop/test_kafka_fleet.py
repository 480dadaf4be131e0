"""Three collectors in one group bring Kafka's events to HDFS once, through every kind of fault."""

import random
import signal
import time
from contextlib import ExitStack, contextmanager

import pytest
from harness import faults
from harness import kafka_steps as steps
from harness.audit import Audit, manifest, run
from harness.collector import webhdfs
from harness.events import Tally, tally
from harness.kafka_proxy import KafkaProxy
from harness.kafka_scenario import Feed, kafka_group
from harness.kafka_steps import kill_at
from harness.process import wait_for
from harness.proxy import relay

pytestmark = pytest.mark.kafka

CLUSTER = {"namenodes": 2, "datanodes": 1}
PARTITIONS = 6


class Fleet:
    """Each collector reaches the broker through a proxy of its own, and reads two topics."""

    def __init__(self, broker, cluster, proxy, folder, group, collect, stack):
        self.broker, self.hdfs, self.proxy = broker, cluster.hdfs, proxy
        self.folder, self.group = folder, group
        self.feeds = [Feed(broker.kafka, PARTITIONS) for _ in range(2)]
        self.members = []
        self.kills = 0
        self._turn = 0
        topics = ",".join(feed.topic for feed in self.feeds)
        for host in ("a", "b", "c"):
            way = stack.enter_context(KafkaProxy(broker.kafka, group))
            output = webhdfs(
                cluster.through(proxy).conf,
                f"{folder}/logs/${{tag}}/${{hostname}}.log",
                f"hostname {host}\n{manifest(f'{folder}/_manifest')}",
                buffer="flush_mode interval\nflush_interval 2",
                keys="tag",
                pattern="**",
            )
            self.members.append((collect(kafka_group(way.address, topics, group) + output), way))
        self.collectors = [collector for collector, _ in self.members]

    @property
    def count(self):
        return sum(feed.count for feed in self.feeds)

    def next_member(self):
        self._turn += 1
        return self.members[self._turn % len(self.members)]

    def wait_for_members(self, count):
        kafka = self.broker.kafka
        wait_for(f"{count} members", lambda: len(kafka.members(self.group)) == count)

    def wait_for_progress(self):
        """Until the group has moved on in every partition."""
        kafka, topic = self.broker.kafka, self.feeds[0].topic
        ends = dict(enumerate(self.feeds[0].sent.values()))

        def is_past():
            offsets = kafka.offsets(self.group, topic)
            return all(offsets.get(partition, 0) > end for partition, end in ends.items())

        wait_for("every partition to be read", is_past)

    def kill_at_each_step(self):
        for step in steps.CLAIMING:
            collector, way = self.next_member()
            kill_at(step, collector, way)
            collector.start()
        # Each attempt to recover this claim gets one step further.
        for step in [steps.UNSTORED, *steps.RECOVERING]:
            kill_at(step, collector, way)
        collector.start()
        self.kills += len(steps.CLAIMING + steps.RECOVERING) + 1

    def kill_at_random(self, times):
        for _ in range(times):
            time.sleep(random.uniform(0, 4))
            random.choice(self.collectors).crash()
        self.kills += times

    def freeze_at(self, step):
        """It wakes when the others have read on in its partitions."""
        collector, way = self.next_member()
        hold = way.hold(step)
        hold.wait()
        collector.send_signal(signal.SIGSTOP)
        self.wait_for_members(2)
        self.wait_for_progress()
        collector.send_signal(signal.SIGCONT)
        hold.release()
        self.wait_for_members(3)

    def leave_and_join(self):
        collector, _ = self.next_member()
        assert collector.stop() == 0
        self.wait_for_members(2)
        self.wait_for_progress()
        collector.start()
        self.wait_for_members(3)

    def restart_broker_at(self, step):
        _, way = self.next_member()
        hold = way.hold(step)
        hold.wait()
        self.broker.kill()
        hold.drop()
        self.broker.start()
        self.wait_for_progress()

    def wait_for_failing_writes(self):
        wait_for(
            "each collector's writes to fail",
            lambda: all(it.metric("buffer_failing_files") for it in self.collectors),
        )

    @contextmanager
    def spoiled_uploads(self):
        spoiled = [faults.request_lost, faults.cut_half_way, faults.reply_lost] * 2

        def choose(call):
            return spoiled.pop() if call.is_upload and "/logs/" in call.path and spoiled else relay

        self.proxy.choose = choose
        yield
        wait_for("every fault of HDFS", lambda: not spoiled)

    def deny_one_folder(self):
        denied, other = (f"{self.folder}/logs/{feed.topic}" for feed in self.feeds)

        def size(folder):
            return sum(file.length for file in self.hdfs.files(folder))

        self.hdfs.run("fs", "-chmod", "-R", "555", denied)
        self.wait_for_failing_writes()
        for _ in range(3):
            before = size(other)
            wait_for("the other folder to grow", lambda before=before: size(other) > before)
        self.next_member()[0].crash()
        self.kills += 1
        self.wait_for_progress()
        self.hdfs.run("fs", "-chmod", "-R", "755", denied)

    def assert_exact(self):
        for feed in self.feeds:
            feed.wait_until_committed(self.group)
        for collector in self.collectors:
            drained = run(collector, "drain")
            assert drained.returncode == 0, drained.stdout + drained.stderr
        self.proxy.wait_until_idle()
        for feed in self.feeds:
            contents = self.hdfs.contents(f"{self.folder}/logs/{feed.topic}")
            assert tally(contents.values(), feed.sent) == Tally()
        audit = Audit.of(self.collectors[0], "--verify")
        assert (audit.status, audit.findings) == (0, [])
        assert audit.total("stored") == audit.total("delivered") == self.count
        print(f"{self.count} events arrived once, through {self.kills} kills")


@pytest.fixture
def fleet(broker, proxy, folder, group, collect):
    with ExitStack() as stack:
        yield lambda cluster: Fleet(broker, cluster, proxy, folder, group, collect, stack)


@contextmanager
def load(fleet, per_partition):
    with fleet.feeds[0].steadily(per_partition), fleet.feeds[1].steadily(per_partition):
        fleet.wait_for_members(3)
        yield


def go_through_faults(fleet, freezes, random_kills):
    with fleet.spoiled_uploads():
        fleet.kill_at_each_step()
    for step in freezes:
        fleet.freeze_at(step)
    fleet.leave_and_join()
    fleet.restart_broker_at(steps.UNSTORED)
    fleet.deny_one_folder()
    fleet.kill_at_random(random_kills)


def test_each_event_arrives_once(fleet, shared):
    fleet = fleet(shared)
    with load(fleet, 1):
        go_through_faults(fleet, [steps.BEGIN, steps.UNSTORED], random_kills=3)
    fleet.assert_exact()


@pytest.mark.long
def test_each_of_a_million_events_arrives_once(fleet, cluster):
    fleet = fleet(cluster.addresses)
    with load(fleet, 12):
        go_through_faults(fleet, steps.CLAIMING, random_kills=20)
        fleet.restart_broker_at(steps.COMMIT)
        cluster.namenodes[cluster.active].kill()
        fleet.wait_for_failing_writes()
        fleet.kill_at_random(3)
        cluster.fail_over(1 - cluster.active)
        wait_for("a million events", lambda: fleet.count >= 1_000_000, patience=600)
    fleet.assert_exact()
