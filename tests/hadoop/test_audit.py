"""`<manifest>` and `logchute audit`."""

from harness import faults
from harness.audit import Audit, manifest, run
from harness.collector import webhdfs
from harness.proxy import relay
from harness.scenario import ROUND

OUTPUTS = {
    "plain": ("", "@type json"),
    "rolled": (f"compress gzip\n<roll>\nrecords {2 * ROUND}\n</roll>", "@type json"),
    "sequence": ("", "@type sequence_file"),
    "parquet": (f"<roll>\nrecords {ROUND}\n</roll>", "@type parquet\ncolumns n:int"),
}


def conf(cluster, folder, host, names):
    return "".join(
        webhdfs(
            cluster,
            f"{folder}/{name}/%Y%m%d/${{hostname}}.log",
            f"hostname {host}\n{OUTPUTS[name][0]}\n{manifest(f'{folder}/_manifest')}",
            format=OUTPUTS[name][1],
            pattern=name,
        )
        for name in names
    )


def test_two_collectors_add_up_through_fences_torn_writes_and_kills(shared, proxy, folder, collect):
    spoiled = [faults.request_lost, relay, faults.cut_half_way, relay, faults.reply_lost] * 4
    collectors = [collect(conf(shared.through(proxy).conf, folder, it, OUTPUTS)) for it in "ab"]
    senders = [collector.sender() for collector in collectors]
    for round_number in range(4):
        for collector, sender in zip(collectors, senders, strict=True):
            for name in OUTPUTS:
                sender.send(ROUND, tag=name)
            collector.crash() if round_number == 2 else collector.drain()
        proxy.choose = lambda call: spoiled.pop(0) if call.is_upload and spoiled else relay
        assert Audit.of(collectors[0], "--verify").status != 1

    for collector in collectors:
        drained = run(collector, "drain")
        assert drained.returncode == 0, drained.stdout
    audit = Audit.of(collectors[0], "--verify")
    assert (audit.status, audit.findings) == (0, [])
    assert audit.total("stored") == audit.total("delivered") == sum(it.count for it in senders)
    files = [file for file in shared.hdfs.files(folder) if file.visible]
    assert audit.report["verified_bytes"] == sum(file.length for file in files)
    assert any("~g" in file.name for file in shared.hdfs.files(folder))


def test_each_change_to_a_drained_folder_is_named(shared, folder, collect, tmp_path):
    collector, hdfs = collect(conf(shared.conf, folder, "h", ["plain"])), shared.hdfs
    sender = collector.sender()
    for day in range(3):
        sender.send(ROUND, tag="plain", at=1_700_000_000 + day * 86_400)
    assert run(collector, "drain").returncode == 0
    flipped, cut, deleted = sorted(file.path for file in hdfs.files(f"{folder}/plain"))
    copy = cut.replace("h.log", "copy.log")

    (tmp_path / "file").write_bytes(hdfs.read(flipped).replace(b'"n":7', b'"n":8', 1))
    hdfs.run("fs", "-put", "-f", f"file://{tmp_path}/file", flipped)
    hdfs.run("fs", "-cp", cut, copy)
    hdfs.run("fs", "-truncate", "-w", "100", cut)
    hdfs.run("fs", "-rm", deleted)
    audit = Audit.of(collector, "--verify")
    expected = [("missing", deleted), ("shorter", cut), ("changed", flipped), ("unlisted", copy)]
    assert (audit.status, audit.findings) == (1, expected)

    hdfs.run("fs", "-rm", "-r", f"{folder}/_manifest")
    audit = Audit.of(collector, "--from", "2023-11-01", "--to", "2023-12-01")
    assert (audit.status, set(audit.findings)) == (
        1,
        {("unlisted", it) for it in (flipped, cut, copy)},
    )
