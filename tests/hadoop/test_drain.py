"""`logchute drain`."""

import time

from harness import faults
from harness.audit import run
from harness.collector import webhdfs
from harness.events import assert_exact
from harness.proxy import relay
from harness.scenario import ROUND, send_rounds

ROLL = "<roll>\nidle_timeout 1h\n</roll>"


def drain(collector, *arguments):
    return run(collector, "drain", *arguments)


def test_after_a_kill_every_event_is_visible_once_and_no_file_is_hidden(
    shared, proxy, folder, collect
):
    path = f"{folder}/${{tag}}.log"
    collector = collect(webhdfs(shared.through(proxy).conf, path, ROLL, keys="[]"))
    sender, other = collector.sender(), collector.sender("other")
    other.send(ROUND, tag="app.other")
    send_rounds(collector, sender, 2)
    stall = faults.Stall()
    proxy.choose = faults.Schedule(stall, limit=1)
    sender.send(ROUND)
    stall.wait_until_held()
    sender.send(ROUND)
    collector.kill()
    stall.release()
    assert [file.visible for file in shared.hdfs.files(folder)] == [False, False]

    proxy.choose = lambda _: faults.request_lost
    failed = drain(collector, "--timeout", "3")
    assert failed.returncode == 1
    assert f"{2 * ROUND} events for {folder}/app." in failed.stdout

    proxy.choose = lambda _: relay
    disk = collector.state_dir.rename(collector.state_dir.with_name("mounted"))
    done = drain(collector, "--from", str(disk))
    assert done.returncode == 0, done.stdout + done.stderr
    proxy.wait_until_idle()
    assert all(file.visible for file in shared.hdfs.files(folder))
    assert_exact(shared.hdfs.contents(folder), sender, other)


def test_a_running_collector_leaves_its_marker_to_the_other(shared, folder, collect):
    def start(host):
        settings = f"""
            hostname {host}
            {ROLL}
            <complete>
              collectors leaves,stays
              progress_folder {folder}/progress
            </complete>
        """
        buffer = "timekey 5\ntimekey_wait 1"
        path = f"{folder}/logs/%s/${{hostname}}.log"
        return collect(webhdfs(shared.conf, path, settings, buffer=buffer))

    leaves, stays = start("leaves"), start("stays")
    sender = leaves.sender()
    sender.send(ROUND, at=time.time() + 10)
    done = drain(leaves)
    assert done.returncode == 0, done.stdout + done.stderr

    def names():
        return sorted(file.name for file in shared.hdfs.files(f"{folder}/logs"))

    stays.wait_for("the marker", lambda: "_SUCCESS" in names())
    assert names() == ["_SUCCESS", "leaves.0.log"]
    assert not leaves.running
    assert_exact(shared.hdfs.contents(f"{folder}/logs"), sender)
