"""From an application's file to HDFS, through the real logrotate and `kill -9`."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.collector import AT_ONCE, webhdfs
from harness.events import assert_exact, tally
from harness.logfile import LOGROTATE, LogFile
from harness.process import LOOPBACK

LINES = 100_000
LAST_LINES = 100
KILLS = 6
RENAME = "create"


@pytest.fixture
def log(tmp_path):
    if not LOGROTATE:
        pytest.skip("install `logrotate` to run this test")
    return LogFile(tmp_path)


def tail(log):
    return f"""
        <source>
          @type tail
          path {log.path}
          tag app
          read_from_head true
          <parse>
            @type json
          </parse>
        </source>
    """


def write_through_kills(log, victims, rotations_while_down=0):
    """The collectors take turns to be killed, while lines are being written."""
    with ThreadPoolExecutor(1) as pool:
        for number in range(KILLS):
            writing = pool.submit(log.write, (LINES - LAST_LINES) // KILLS)
            time.sleep(random.uniform(0.1, 0.7))
            killed = victims[number % len(victims)]
            for collector in killed:
                collector.kill()
            log.wait_for_rotations(rotations_while_down)
            for collector in killed:
                collector.start()
            writing.result()


def wait_until_landed(log, collectors, hdfs, folder):
    expected, sent = log.lines(), {log.name: log.count}
    size = sum(map(len, expected))

    def has_landed():
        return sum(file.length for file in hdfs.files(folder)) >= size and expected <= set(
            b"".join(hdfs.contents(folder).values()).splitlines(True)
        )

    try:
        collectors[0].wait_for("every line", has_landed)
    except TimeoutError:
        pytest.fail(f"not all has landed: {tally(hdfs.contents(folder).values(), sent)}")
    for collector in collectors:
        collector.drain()


def finish(log, collectors, hdfs, *folders):
    """The last lines follow a restart, so that they land after anything that it reads again."""
    wait_until_landed(log, collectors, hdfs, folders[0])
    assert collectors[0].stop() == 0
    collectors[0].start()
    log.write(LAST_LINES)
    assert log.count == LINES
    for folder in folders:
        wait_until_landed(log, collectors, hdfs, folder)


def assert_each_line_once(log, collectors, hdfs, *folders):
    finish(log, collectors, hdfs, *folders)
    assert len(log.lines()) == LINES, "logrotate itself has lost lines"
    for folder in folders:
        assert_exact(hdfs.contents(folder), log)
    assert "a gap" not in collectors[0].log


def test_renamed_five_times_a_second(shared, folder, collect, log):
    collector = collect(tail(log) + webhdfs(shared.conf, f"{folder}/a.log"))
    with log.rotated(RENAME):
        log.write(LINES - LAST_LINES)
    assert log.rotations >= KILLS
    assert_each_line_once(log, [collector], shared.hdfs, folder)


def test_killed(shared, folder, collect, log):
    collector = collect(tail(log) + webhdfs(shared.conf, f"{folder}/a.log"))
    write_through_kills(log, [[collector]])
    assert_each_line_once(log, [collector], shared.hdfs, folder)


@pytest.mark.parametrize("packing", ["nocompress", "compress"])
def test_killed_while_renamed(shared, folder, collect, log, packing):
    collector = collect(tail(log) + webhdfs(shared.conf, f"{folder}/a.log"))
    with log.rotated(f"{RENAME}\n{packing}"):
        write_through_kills(log, [[collector]], rotations_while_down=3)
    assert any(log.path.parent.glob("*.gz")) == (packing == "compress")
    assert_each_line_once(log, [collector], shared.hdfs, folder)


def test_two_outputs_killed_while_renamed(shared, folder, collect, log):
    buffers = {f"{folder}/fast": AT_ONCE, f"{folder}/slow": "flush_mode interval\nflush_interval 2"}
    matches = [webhdfs(shared.conf, f"{to}/a.log", buffer=lines) for to, lines in buffers.items()]
    stores = "".join(matches).replace("<match app.**>", "<store>").replace("</match>", "</store>")
    collector = collect(f"{tail(log)}\n<match app>\n@type copy\n{stores}\n</match>")
    with log.rotated(RENAME):
        write_through_kills(log, [[collector]], rotations_while_down=3)
    assert_each_line_once(log, [collector], shared.hdfs, *buffers)


def test_agent_and_aggregator_both_killed(shared, folder, collect, log):
    aggregator = collect(webhdfs(shared.conf, f"{folder}/a.log"))
    agent = collect(f"""
        {tail(log)}
        <match app>
          @type forward
          <server>
            host {LOOPBACK}
            port {aggregator.port}
          </server>
          <buffer tag>
            {AT_ONCE}
            retry_wait 0.2
            retry_max_interval 1
          </buffer>
        </match>
    """)
    with log.rotated(RENAME):
        victims = [[agent], [aggregator], [agent, aggregator]]
        write_through_kills(log, victims, rotations_while_down=3)
    assert_each_line_once(log, [agent, aggregator], shared.hdfs, folder)


@pytest.mark.parametrize("killed", [False, True], ids=["running", "killed"])
def test_copytruncate_loses_only_what_logrotate_loses(shared, folder, collect, log, killed):
    collector = collect(tail(log) + webhdfs(shared.conf, f"{folder}/a.log"))
    with log.rotated("copytruncate"):
        if killed:
            write_through_kills(log, [[collector]], rotations_while_down=3)
        else:
            log.write(LINES - LAST_LINES)
    finish(log, [collector], shared.hdfs, folder)

    in_files, landed = log.lines(), shared.hdfs.contents(folder).values()
    found = tally(landed, {log.name: LINES})
    gaps = collector.log.count("a gap")
    print(f"logrotate lost {LINES - len(in_files)} lines; {found}; {gaps} gaps were logged")
    missing = in_files - set(b"".join(landed).splitlines(True))
    assert (len(missing), found.doubled, found.torn) == (0, 0, 0)
    assert len(in_files) > LINES // 10, "too little is left in the files to compare with"
