"""What the status page is told while real Hadoop is in trouble."""

import json

from harness.collector import webhdfs
from harness.scenario import assert_delivered

CLUSTER = {"namenodes": 2, "datanodes": 1}


def report_with(collector, *kinds):
    """The first report whose notices are of just these kinds."""

    def matching():
        report = json.loads(collector.get("/status.json"))
        return report if tuple(it["kind"] for it in report["notices"]) == kinds else None

    return collector.wait_for(f"the notices {kinds}", matching)


def by_tag(cluster, folder):
    return webhdfs(cluster.addresses.conf, f"{folder}/${{tag}}/a.log", keys="tag")


def test_a_denied_folder_is_named_and_the_others_are_not(cluster, folder, collect):
    cluster.hdfs.mkdir(folder)
    cluster.hdfs.mkdir(f"{folder}/app.denied", "555")
    collector = collect(by_tag(cluster, folder))
    denied, allowed = collector.sender("denied"), collector.sender("allowed")
    denied.send(30, "app.denied")
    allowed.send(70, "app.allowed")
    collector.wait_for("the allowed file", lambda: collector.waiting() == 30)

    report = report_with(collector, "writes_failing")
    assert (report["state"], report["headline"]) == ("failing", "Writes are failing")
    assert "cannot write 1 file" in report["problems"][0]
    [file] = report["outputs"][0]["buffer"]["files"]
    assert (file["path"], file["events"]) == (f"{folder}/app.denied/a.log", 30)
    assert "Permission denied" in file["failure"]["reason"] and not file["failure"]["is_outage"]
    [sender] = report["inputs"][0]["senders"]
    assert (sender["tags"], sender["acks"]) == (["app.allowed", "app.denied"], "yes")

    cluster.hdfs.mkdir(f"{folder}/app.denied")
    assert_delivered(collector, cluster.hdfs, folder, denied, allowed)
    assert report_with(collector)["headline"] == "Healthy"


def test_a_failover_moves_the_active_namenode_and_leaves_no_notice(cluster, folder, collect):
    collector = collect(by_tag(cluster, folder))
    sender = collector.sender()
    for active in (cluster.active, 1 - cluster.active):
        if active != cluster.active:
            cluster.fail_over(active)
        sender.send(100)
        collector.drain()
        [output] = report_with(collector)["outputs"]
        assert output["active_namenode"] == cluster.namenodes[active].address
        assert output["events"]["written"] == sender.count
    assert collector.metric("hdfs_failovers_total") >= 1


def test_an_outage_is_one_notice_and_ends_with_the_first_write(cluster, folder, collect):
    collector = collect(by_tag(cluster, folder))
    senders = [collector.sender(f"s{number}") for number in range(20)]
    cluster.namenodes[cluster.active].kill()
    for sender in senders:
        sender.send(5, f"app.{sender.name}")

    def all_in_outage():
        report = report_with(collector, "outage")
        failures = [file["failure"] for file in report["outputs"][0]["buffer"]["files"]]
        return len(failures) == 20 and all(it and it["is_outage"] for it in failures) and report

    report = collector.wait_for("every file to wait for the cluster", all_in_outage)
    assert (report["state"], report["headline"]) == ("failing", "Destination unavailable")
    [problem] = report["problems"]
    assert "refused" in problem and "standby" in problem
    assert report["outputs"][0]["active_namenode"] is None
    assert collector.metric("notices") == collector.metric("ready") == 1

    cluster.fail_over(1 - cluster.active)
    assert_delivered(collector, cluster.hdfs, folder, *senders)
    assert report_with(collector)["outputs"][0]["buffer"]["files"] == []
