"""The collector's wall clock steps while a file is waited for."""

import pytest
from harness import faults
from harness.clock import Clock
from harness.collector import webhdfs
from harness.scenario import ROUND, assert_delivered, send_rounds


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path)


@pytest.fixture
def start(shared, proxy, folder, collect, clock):
    conf, env = shared.through(proxy).conf, clock.env
    return lambda settings: collect(webhdfs(conf, f"{folder}/a.log", settings, keys="[]"), env=env)


def step(collector, clock, hours):
    clock.step(hours * 3600)
    collector.wait_for_log("the wall clock has stepped")


def test_a_step_back_does_not_keep_a_file_hidden(shared, folder, start, clock):
    collector = start("<roll>\ninterval 8\n</roll>")
    sender = collector.sender()
    send_rounds(collector, sender, 1)
    step(collector, clock, -1)

    collector.wait_for("the file", lambda: shared.hdfs.contents(folder))
    assert_delivered(collector, shared.hdfs, folder, sender)


def test_a_step_forward_does_not_use_up_the_wait_for_a_lease(shared, proxy, folder, start, clock):
    def probes():
        return sum(call.op == "TRUNCATE" and folder in call.path for call in proxy.calls)

    collector = start("lease_timeout 30m")
    sender = collector.sender()
    send_rounds(collector, sender, 1)
    stall = faults.Stall(hang_up_at_once=True)
    proxy.choose = faults.Schedule(stall, limit=1)
    sender.send(ROUND)
    collector.wait_for("the wait to begin", lambda: probes() >= 2)
    step(collector, clock, 1)
    before = probes()
    collector.wait_for("the wait to go on", lambda: probes() >= before + 2)
    stall.release()

    assert_delivered(collector, shared.hdfs, folder, sender, proxy=proxy)
    assert "lease_timeout" not in collector.log
