"""`mark_empty`, over hours that pass by a wall clock which the test sets."""

import time

import pytest
from harness.clock import Clock
from harness.collector import AT_ONCE, webhdfs
from harness.events import assert_exact
from harness.scenario import ROUND

HOUR = 3600


@pytest.fixture
def clock(tmp_path):
    """It begins just after a full hour, so that no hour ends by itself."""
    return Clock(tmp_path, offset=60 - int(time.time()) % HOUR)


def output(shared, folder, settings, wait=1):
    buffer = f"{AT_ONCE}\ntimekey 1h\ntimekey_wait {wait}\ntimekey_use_utc true"
    path = f"{folder}/logs/%Y%m%d%H/${{hostname}}.log"
    return webhdfs(shared.conf, path, settings, buffer=buffer)


def markers(shared, folder):
    return sorted(it.path for it in shared.hdfs.files(folder) if it.name == "_SUCCESS")


def expected(folder, start, hours):
    name = f"{folder}/logs/%Y%m%d%H/_SUCCESS"
    return [time.strftime(name, time.gmtime(start + hour * HOUR)) for hour in hours]


def test_two_collectors_mark_the_hours_in_which_both_were_down(shared, folder, collect, clock):
    def start(host):
        settings = f"""
            hostname {host}
            <complete>
              mark_empty true
              empty_catch_up 4h
              collectors a,b
              progress_folder {folder}/progress
            </complete>
        """
        return collect(output(shared, folder, settings), env=clock.env)

    began = clock.now()
    a, b = start("a"), start("b")
    sender = b.sender()
    sender.send(ROUND, at=began)
    b.drain()
    a.wait_for("both to have begun", lambda: len(shared.hdfs.files(f"{folder}/progress")) == 2)
    a.kill()
    b.kill()

    clock.step(7 * HOUR)
    a.start()
    a.wait_for_log("waits for the collectors b")
    assert not markers(shared, folder)
    b.start()
    due = expected(folder, began, [0, 3, 4, 5, 6])
    b.wait_for("the markers", lambda: len(markers(shared, folder)) >= len(due))

    assert markers(shared, folder) == due
    assert "further back than `empty_catch_up`" in a.log
    assert_exact(shared.hdfs.contents(f"{folder}/logs"), sender)


def test_a_short_wrong_step_marks_nothing_and_a_lasting_one_does(shared, folder, collect, clock):
    def step(hours):
        steps = collector.log.count("the wall clock has stepped")
        clock.step(hours * HOUR)
        collector.wait_for(
            "the step", lambda: collector.log.count("the wall clock has stepped") > steps
        )

    began = clock.now()
    settings = "<complete>\nmark_empty true\n</complete>"
    collector = collect(output(shared, folder, settings, wait=10), env=clock.env)
    # The wait that follows a start must be over, or it would hide that of a step.
    time.sleep(10)
    step(5)
    step(-5)
    step(2)
    due = expected(folder, began, [0, 1])
    collector.wait_for("the markers", lambda: len(markers(shared, folder)) >= len(due))
    assert markers(shared, folder) == due
