"""The page, `logchute status` and the metrics name the same trouble, and say what follows."""

import os
import re
import shlex
import subprocess
from contextlib import suppress

from playwright.sync_api import expect

AT_ONCE = "flush_mode immediate\n retry_wait 0.05\n retry_max_interval 0.2\n"
SMALL = AT_ONCE + "total_limit_size 64k\n chunk_limit_size 16k\n"


def notice(collector, page, kind, headline):
    """Waits until all three agree, and returns the page's notice."""
    box = page.locator(f"#notices [data-kind={kind}]")
    expect(box).to_have_count(1)
    expect(page.locator("#state")).to_have_text(headline)
    assert collector.status().splitlines()[0].endswith(f": {headline.lower()}")
    metrics = page.request.get(f"{collector.url}metrics").text()
    assert re.search(rf'^logchute_notices{{kind="{kind}",.*}} 1$', metrics, re.M)
    assert 'logchute_state{state="ok"} 0' in metrics
    return box


def test_dead_letters_are_shown_until_their_next_step_is_taken(collect, watch, hdfs):
    collector = collect(buffer=AT_ONCE + "retry_max_times 2", path="/dead/a.log")
    page = watch(collector)
    collector.send("a", 7)
    notice(collector, page, "dead_letters", "Dead letters are waiting")

    collector.configure(namenode=hdfs)
    collector.kill()
    expect(page.locator("#state")).to_have_text("No answer")
    collector.start()
    box = notice(collector, page, "dead_letters", "Dead letters are waiting")

    _, *arguments = shlex.split(box.locator("code").first.inner_text())
    subprocess.run([os.environ["LOGCHUTE"], *arguments], check=True)
    expect(page.locator("#outputs")).to_contain_text("7 written")
    expect(page.locator("#state")).to_have_text("Healthy")


def test_an_overflowing_buffer_says_that_it_drops_events(collect, watch):
    collector = collect(buffer=SMALL + "overflow_action drop_oldest_chunk")
    page = watch(collector)
    for _ in range(30):
        collector.send("a", 1, text="x" * 4000)
    box = notice(collector, page, "dropping", "Dropping events")
    expect(box).to_contain_text(re.compile(r"oldest events are being dropped: \d+ events so far"))
    expect(page.locator("body")).not_to_contain_text("kept", use_inner_text=True)


def test_a_failed_reload_is_shown_until_one_succeeds(collect, watch):
    collector = collect()
    page = watch(collector)
    collector.reload(settings="read_timeout soon")
    box = notice(collector, page, "reload_failed", "A reload failed")
    expect(box).to_contain_text("The old conf runs on")
    expect(box).to_contain_text("read_timeout")
    collector.reload(settings="")
    expect(page.locator("#state")).to_have_text("Healthy")


def test_a_namenode_that_hangs_is_shown_long_before_its_timeout(collect, watch, namenode):
    namenode.listen()
    collector = collect(buffer=AT_ONCE, settings="read_timeout 1h")
    page = watch(collector)
    collector.send("a", 1)
    box = notice(collector, page, "writes_hanging", "Writes are hanging")
    expect(box).to_contain_text(re.compile(r'has waited \d+ s for a write to "/logs/a.log"'))


def test_unmatched_events_are_shown_with_their_tag_until_a_reload(collect, watch):
    collector = collect(pattern="app.**")
    page = watch(collector)
    collector.send("ap.web", 1200)
    box = notice(collector, page, "unmatched", "Events match no output")
    expect(box).to_contain_text(re.compile(r'1,200 events, .* the tag "ap.web"'))
    collector.reload(pattern="**")
    expect(page.locator("#state")).to_have_text("Healthy")


def test_an_outage_is_told_once_however_many_files_wait(collect, watch):
    collector = collect(buffer=AT_ONCE)
    for number in range(200):
        collector.send(f"t{number}", 1)
    page = watch(collector)
    box = notice(collector, page, "outage", "Destination unavailable")
    expect(box).to_contain_text("refused")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#outputs td:last-child")).to_have_text(["after the outage"] * 200)
    assert page.locator("body").inner_text().count("Connection refused") == 1
    assert collector.status().count("Connection refused") == 1


def test_a_full_buffer_says_what_is_full_and_what_happens_to_senders(collect, watch):
    collector = collect(buffer=SMALL)
    page = watch(collector, on_phone=True)
    collector.send("a", 20, text="x" * 4000)
    with collector.offer("a", 1):
        box = notice(collector, page, "buffer_full", "Not taking events")
        expect(box).to_contain_text("its buffer is full, at the total_limit_size of 64")
        expect(box).to_contain_text("Senders wait until there is room")
        expect(box).not_to_contain_text(re.compile(r"\d{5}"))

    collector.reload(buffer=SMALL + "overflow_action throw_exception")
    expect(box).to_contain_text("Frames are refused")


def test_the_limit_on_files_says_which_events_are_still_taken(collect, watch):
    collector = collect(buffer=AT_ONCE + "max_waiting_files 2")
    page = watch(collector)
    collector.send("a", 1)
    collector.send("b", 1)
    with collector.offer("c", 1) as refused, suppress(ConnectionResetError):
        assert refused.recv(100) == b""
    box = notice(collector, page, "too_many_files", "Refusing some events")
    collector.send("a", 1)
    expect(box).to_contain_text("max_waiting_files of 2 files")
    expect(box).to_contain_text("Events for the files that wait are still taken")
    expect(page.locator("#notices")).not_to_contain_text("takes no events")


def test_partitions_that_wait_for_the_metastore_are_counted(collect, watch, hdfs, namenode):
    hive = f"<hive>\nmetastore 127.0.0.1:{namenode.getsockname()[1]}\ntable logs.raw\n</hive>"
    path = "/raw/app=${tag}/a.log"
    collector = collect(namenode=hdfs, buffer=AT_ONCE, path=path, settings=hive)
    page = watch(collector)
    collector.send("a", 1)
    expect(page.locator("#outputs")).to_contain_text("1 partition pending for logs.raw")
    box = notice(collector, page, "metastore_failing", "The metastore is failing")
    expect(box).to_contain_text("queries may miss 1 pending partition")
