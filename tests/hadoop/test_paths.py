"""Names that need escaping, and folders that need more than one page."""

from harness import faults
from harness.cluster import PAGE_ENTRIES
from harness.collector import webhdfs
from harness.proxy import relay
from harness.scenario import ROUND, assert_delivered, send_rounds


def test_a_plus_in_a_path_stays_a_plus(shared, proxy, way, folder, collect):
    run = [relay, faults.cut_half_way]
    proxy.choose = lambda call: run.pop(0) if call.is_upload and run else relay
    collector = collect(webhdfs(way(shared.through(proxy)), f"{folder}/UTC+9/c++ 1.log"))
    sender = collector.sender()
    send_rounds(collector, sender, 3)

    assert_delivered(collector, shared.hdfs, folder, sender, proxy=proxy)
    assert [file.path for file in shared.hdfs.files(folder)] == [f"{folder}/UTC+9/c++ 1.log"]


def test_numbering_goes_on_from_the_last_page_of_a_folder(shared, proxy, way, folder, collect):
    shared.hdfs.mkdir(folder)
    others = [f"{folder}/A+{number}" for number in range(2 * PAGE_ENTRIES)]
    shared.hdfs.run("fs", "-touchz", *others, f"{folder}/a.7.log")
    roll = f"<roll>\nrecords {ROUND}\n</roll>"
    collector = collect(webhdfs(way(shared.through(proxy)), f"{folder}/a.log", roll))
    sender = collector.sender()
    send_rounds(collector, sender, 1)

    assert_delivered(collector, shared.hdfs, folder, sender)
    assert [file.name for file in shared.hdfs.files(folder) if file.length] == ["a.8.log"]
    listings = [call.op for call in proxy.calls if call.op.startswith("LISTSTATUS")]
    # HttpFS puts a whole folder on one page.
    assert listings == ["LISTSTATUS_BATCH"] * (1 if "httpfs" in way(shared) else 3)
