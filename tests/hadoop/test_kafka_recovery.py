"""What a Kafka source does after a kill, and where exactly once has its limits."""

import shutil
import time

import pytest
from harness import kafka_steps as steps
from harness.audit import run
from harness.events import tally
from harness.kafka_proxy import Api, KafkaProxy
from harness.kafka_scenario import Feed, Files, kafka_group, kafka_status, match
from harness.kafka_steps import kill_at
from harness.process import wait_for

pytestmark = pytest.mark.kafka

BATCH = 100


@pytest.fixture
def feed(kafka):
    return Feed(kafka)


@pytest.fixture
def source(kafka_proxy, feed, group):
    return kafka_group(kafka_proxy.address, feed.topic, group, f"max_batch_size {BATCH}")


@pytest.fixture
def collector(collect, source, files):
    return collect(source + match(files.output()))


def kill_with_a_batch(step, collector, proxy, feed):
    """Returns the offsets of the batch."""
    hold = proxy.hold(step)
    feed.send(BATCH)
    [claim] = hold.wait().claim
    collector.kill()
    hold.drop()
    return claim


@pytest.mark.more_kafka
@pytest.mark.parametrize("step", steps.CLAIMING + steps.RECOVERING, ids=str)
def test_a_kill_at_any_step_leaves_both_stores_exact(
    kafka, kafka_proxy, group, collect, tmp_path, step
):
    feed, stores = Feed(kafka, 3), [Files(tmp_path), Files(tmp_path)]
    source = kafka_group(kafka_proxy.address, feed.topic, group)
    collector = collect(source + match(*(store.output() for store in stores)))
    with feed.steadily():
        stores[0].records(1)
        if step in steps.RECOVERING:
            kill_at(steps.UNSTORED, collector, kafka_proxy)
        kill_at(step, collector, kafka_proxy)
        collector.start()
    feed.send(10)
    for store in stores:
        store.assert_exact(collector, feed)


def test_a_commit_that_arrives_after_the_restart_is_refused(collector, kafka_proxy, feed, files):
    hold = kafka_proxy.hold(steps.COMMIT)
    feed.send(BATCH)
    hold.wait()
    collector.crash()
    files.assert_exact(collector, feed)
    hold.release()
    feed.send(BATCH)
    files.assert_exact(collector, feed)


@pytest.mark.parametrize("step", [steps.COMMIT, steps.UNSTORED], ids=str)
def test_a_connection_that_breaks_in_a_commit_doubles_nothing(
    collector, kafka_proxy, feed, files, step
):
    hold = kafka_proxy.hold(step)
    feed.send(3 * BATCH)
    hold.wait()
    hold.drop()
    files.assert_exact(collector, feed)


@pytest.mark.more_kafka
@pytest.mark.parametrize("step", [steps.MOVE_SHARED, steps.COMMIT, steps.UNSTORED], ids=str)
def test_a_transaction_that_times_out_is_not_taken_for_a_copy(
    collector, kafka_proxy, feed, files, step
):
    hold = kafka_proxy.hold(step)
    feed.send(3 * BATCH)
    hold.wait()
    time.sleep(13)
    hold.release()
    files.assert_exact(collector, feed)
    wait_for("the error to pass", lambda: not kafka_status(collector)["error"])


def test_retention_that_passes_an_unstored_claim_is_a_counted_gap(
    kafka, collector, kafka_proxy, feed, files
):
    claim = kill_with_a_batch(steps.UNSTORED, collector, kafka_proxy, feed)
    gone = len(claim) // 2
    kafka.delete_before(feed.topic, 0, gone)
    collector.start()
    feed.send(10)

    assert files.numbers(feed.count - gone) == list(range(gone, feed.count))
    assert collector.metric("kafka_missed_messages_total") == gone
    assert kafka_status(collector)["missed_messages"] == gone
    assert "kafka_gap" in collector.notices()
    assert [line for line in collector.log.splitlines() if "kafka_gap" in line]


@pytest.mark.more_kafka
def test_retention_that_passes_the_groups_offset_does_not_skip_what_is_left(
    kafka, collector, feed, files
):
    feed.send(10)
    files.assert_exact(collector, feed)
    assert collector.stop() == 0
    feed.send(20)
    kafka.delete_before(feed.topic, 0, 25)
    collector.start()
    assert files.numbers(15) == [*range(10), *range(25, 30)]


@pytest.mark.parametrize("is_killed", [True, False], ids=["killed", "stopped"])
def test_an_expired_private_group_is_a_warning_unless_the_stop_was_clean(
    kafka, group, collector, kafka_proxy, feed, files, is_killed
):
    feed.send(10)
    files.assert_exact(collector, feed)
    lost = range(0)
    if is_killed:
        lost = kill_with_a_batch(steps.UNSTORED, collector, kafka_proxy, feed)
    else:
        assert collector.stop() == 0
    [private] = kafka.private_groups(group)
    kafka.delete_group(private)
    collector.start()
    feed.send(10)

    expected = [number for number in range(feed.count) if number not in lost]
    assert files.numbers(len(expected)) == expected
    assert ("kafka_claim_expired" in collector.log) == is_killed

    # The numbers of new claims must not meet the mark that the buffer still has.
    claim = kill_with_a_batch(steps.UNSTORED, collector, kafka_proxy, feed)
    collector.start()
    expected += range(claim.start, feed.count)
    assert files.numbers(len(expected)) == expected


def test_offsets_that_are_reset_are_obeyed(kafka, group, collector, feed, files):
    feed.send(50)
    files.assert_exact(collector, feed)
    assert collector.stop() == 0
    kafka.set_offsets(group, feed.topic, {0: 20})
    collector.start()
    assert files.numbers(80) == [*range(50), *range(20, 50)]


@pytest.mark.more_kafka
def test_an_offset_beyond_the_end_reads_the_partition_again(kafka, group, collect, feed, files):
    feed.send(10)
    kafka.set_offsets(group, feed.topic, {0: 500})
    collector = collect(kafka_group(kafka.address, feed.topic, group) + match(files.output()))
    files.assert_exact(collector, feed)
    assert [it for it in collector.complaints() if feed.topic in it]
    feed.wait_until_committed(group)


def test_a_copied_folder_stops_one_source_which_says_so(
    kafka, group, collect, collector, files, tmp_path
):
    feed, others = Feed(kafka, 2), Files(tmp_path)
    source = kafka_group(kafka.address, feed.topic, group)
    twin = collect("")
    for each, store in ((collector, files), (twin, others)):
        each.stop()
        each.configure(source + match(store.output()))
    collector.start()
    feed.send(10)
    files.assert_exact(collector, feed)
    shutil.copytree(*(it.state_dir / "logchute" / "kafka" for it in (collector, twin)))
    twin.start()

    def stopped():
        return [it for it in (collector, twin) if "copy" in (kafka_status(it)["error"] or "")]

    with feed.steadily():
        [loser] = wait_for("a source to stop", stopped)
    assert "kafka_failing" in loser.notices()
    wait_for("every event", lambda: not tally(files.contents() + others.contents(), feed.sent).lost)


def test_the_private_group_names_what_a_collector_that_never_returns_has_taken(
    kafka, group, collect, collector, kafka_proxy, feed, tmp_path
):
    claim = kill_with_a_batch(steps.UNSTORED, collector, kafka_proxy, feed)
    [private] = kafka.private_groups(group)
    assert kafka.commits(private, feed.topic) == {0: (claim.stop, f"1 {claim.start}")}
    assert not kafka.members(private)

    others = Files(tmp_path)
    collect(kafka_group(kafka.address, feed.topic, group) + match(others.output()))
    feed.send(10)
    assert others.numbers(feed.count - claim.stop) == list(range(claim.stop, feed.count))


def test_an_output_that_is_added_after_a_kill_gets_the_last_batch(
    collector, source, kafka_proxy, feed, files, tmp_path
):
    hold = kafka_proxy.hold(steps.BEGIN)
    feed.send(3 * BATCH)
    [stored] = hold.wait().claim
    collector.kill()
    hold.drop()
    added = Files(tmp_path)
    collector.configure(source + match(files.output(), added.output()))
    collector.start()

    files.assert_exact(collector, feed)
    assert added.numbers(feed.count - stored.start) == list(range(stored.start, feed.count))


@pytest.mark.parametrize("ending", ["stop", "idle"])
def test_nothing_is_left_to_recover_after_a_stop_or_a_quiet_while(
    kafka, group, collector, feed, files, ending
):
    feed.send(BATCH)
    files.assert_exact(collector, feed)
    [private] = kafka.private_groups(group)
    if ending == "stop":
        assert collector.stop() == 0
        assert not kafka.members(group)

    def is_empty():
        offset, metadata = kafka.commits(private, feed.topic)[0]
        return metadata.split()[1] == str(offset)

    wait_for("an empty claim", is_empty)
    assert kafka.offsets(group, feed.topic) == {0: BATCH}


def test_a_drain_recovers_the_claim_and_fails_while_it_cannot(
    kafka, group, collector, kafka_proxy, feed, files
):
    claim = kill_with_a_batch(steps.UNSTORED, collector, kafka_proxy, feed)
    feed.send(BATCH)
    kafka_proxy.is_away = True
    failed = run(collector, "drain", "--timeout", "3")
    assert failed.returncode == 1
    assert "kafka" in (failed.stdout + failed.stderr).lower()
    assert files.numbers() == []

    kafka_proxy.is_away = False
    joins = kafka_proxy.count(Api.JOIN_GROUP)
    done = run(collector, "drain")
    assert done.returncode == 0, done.stdout + done.stderr
    assert files.numbers() == list(claim)
    assert kafka_proxy.count(Api.JOIN_GROUP) == joins
    assert kafka.offsets(group, feed.topic) == {0: claim.stop}


def test_a_running_collector_is_drained_under_load(kafka, group, collector, feed, files):
    with feed.steadily():
        files.records(BATCH)
        done = run(collector, "drain")
    assert done.returncode == 0, done.stdout + done.stderr
    assert files.numbers() == list(range(kafka.offsets(group, feed.topic)[0]))


@pytest.mark.more_kafka
def test_a_claim_that_waits_for_its_collector_is_not_read_by_the_next_owner(
    kafka, group, collect, collector, kafka_proxy, feed, files, tmp_path
):
    claim = kill_with_a_batch(steps.UNSTORED, collector, kafka_proxy, feed)
    others = Files(tmp_path)
    with KafkaProxy(kafka, group) as way:
        other = collect(kafka_group(way.address, feed.topic, group) + match(others.output()))
        feed.send(BATCH)
        others.records(feed.count - claim.stop)
        collector.start()
        assert files.numbers(len(claim)) == list(claim)
        assert other.stop() == 0
    assert others.numbers() == list(range(claim.stop, feed.count))


@pytest.mark.more_kafka
def test_a_source_that_leaves_the_conf_after_a_kill_keeps_its_claim(
    collector, source, kafka_proxy, feed, files
):
    kill_with_a_batch(steps.UNSTORED, collector, kafka_proxy, feed)
    collector.configure(match(files.output()))
    assert run(collector, "drain", "--timeout", "5").returncode == 1
    collector.start()
    assert [it for it in collector.log.splitlines() if "[warn]" in it and "Kafka" in it]
    assert collector.stop() == 0

    collector.configure(source + match(files.output()))
    collector.start()
    files.assert_exact(collector, feed)


@pytest.mark.more_kafka
def test_a_claim_is_recovered_though_its_topic_has_left_the_conf(
    kafka, group, collector, kafka_proxy, feed, files
):
    claim = kill_with_a_batch(steps.UNSTORED, collector, kafka_proxy, feed)
    collector.configure(kafka_group(kafka.address, kafka.topic(), group) + match(files.output()))
    collector.start()
    assert files.numbers(len(claim)) == list(claim)


@pytest.mark.more_kafka
def test_a_topic_that_is_deleted_and_made_again_is_read_from_its_beginning(
    kafka, collector, feed, files
):
    feed.send(50)
    files.assert_exact(collector, feed)
    kafka.admin.delete_topics([feed.topic])[feed.topic].result()
    collector.wait_for("an error", lambda: kafka_status(collector)["error"])
    kafka.produce(kafka.topic(name=feed.topic), [b'{"n":50}', b'{"n":51}'])
    assert files.numbers(52) == list(range(52))
